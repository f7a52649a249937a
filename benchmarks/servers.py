"""Starts a real server in another process, on loopback: `voicelight serve`, or Ray with two replicas."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from voicelight.evidence.client import wire

START_S = 240
ISOLATED = "unshare", "--net", "--map-root-user"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@dataclass(frozen=True)
class Server:
    url: str
    process: psutil.Popen

    def get(self, path: str) -> httpx.Response:
        return httpx.get(self.url + path, headers=wire.credentials(), trust_env=False)

    def metric(self, name: str, **labels: str) -> float:
        return metric(self.get("/metrics").text, name, **labels)

    def replicas(self) -> list[psutil.Process]:
        return [p for p in self.process.children(recursive=True) if "ServeReplica" in "".join(p.cmdline())]


def metric(page: str, name: str, **labels: str) -> float:
    samples = (sample for family in text_string_to_metric_families(page) for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def is_isolated() -> bool:
    return all(name == "lo" for name, link in psutil.net_if_stats().items() if link.isup)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def voicelight_serve(*options: object, prelude: str = "") -> Iterator[Server]:
    """`prelude` is Python that runs first."""
    port = free_port()
    program = f"{prelude}\nfrom voicelight.cli import main\nmain()"
    with _running(["-c", program, "serve", "--port", port, *options], port, os.environ) as server:
        yield server


@contextmanager
def ray_cluster() -> Iterator[Server]:
    """Only for a process run under `ISOLATED`. The cluster takes its token from the environment."""
    if not is_isolated():
        raise RuntimeError("each Ray replica listens on every interface, so there must be none but loopback")
    with socket.socket() as control:  # A new namespace's loopback is down.
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Without this file, Ray asks the clouds' metadata addresses where it runs, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        alone = {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: loopback only, and no outward look-up
            "GRPC_DNS_RESOLVER": "native",  # gRPC's own asks the name server about localhost
        }
        with _running([__file__, port, home], port, os.environ | alone) as server:
            _until(lambda: Path(home, "deployed").exists(), server)
            yield server


@contextmanager
def _running(arguments: list, port: int, environment) -> Iterator[Server]:
    command = [sys.executable, "-P", *map(str, arguments)]
    process = psutil.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    server = Server(f"http://127.0.0.1:{port}", process)
    try:
        _until(lambda: server.get("/healthz").is_success, server)
        yield server
    finally:
        if process.poll() is None:
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


def _until(condition, server: Server) -> None:
    deadline = time.monotonic() + START_S
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.25)
    raise RuntimeError("the server did not start")


def _run_ray(port: str, folder: str) -> None:
    import ray
    from ray import serve

    from voicelight.serve.ray import build

    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 * 2**20, _temp_dir=folder)
    serve.start(http_options={"host": "127.0.0.1", "port": int(port)})
    serve.run(build({"decisions": False, "min_replicas": 2, "max_replicas": 2}))
    Path(folder, "deployed").touch()
    signal.pause()


if __name__ == "__main__":
    _run_ray(*sys.argv[1:])
