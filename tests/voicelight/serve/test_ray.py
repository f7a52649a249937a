"""The Ray Serve application, on a real cluster in a network namespace of its own."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import aiohttp
import pytest

from benchmarks.servers import ISOLATED, ray_cluster
from benchmarks.serving import cache_voices, calls_through_a_crash
from voicelight.evidence.client import wire


def test_killing_one_of_two_ray_replicas_drops_no_call(token):
    if not (find_spec("ray") and shutil.which("unshare")) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs Ray, and a network namespace to keep it in")
    cache_voices()
    program = [*ISOLATED, sys.executable, "-P", __file__]
    root = {"PYTHONPATH": os.pathsep.join(sys.path)}
    result = json.loads(subprocess.check_output(program, env=os.environ | root))
    assert result["Without the token"] == [401, 403]
    assert result["Lost their replica"] >= 1
    assert (result["Dropped"], result["Turns answered"]) == (0, 6)


async def on_ray():
    with ray_cluster() as server:
        async with aiohttp.ClientSession(server.url) as http, http.post("/v1/decide", json={}) as response:
            with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
                await http.ws_connect(wire.PATH)
        result = await calls_through_a_crash(server, count=2, turns=3)
    return result | {"Without the token": [response.status, refusal.value.status]}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(on_ray())))
