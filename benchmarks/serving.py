"""`voicelight serve` under load, on loopback. docs/serving.md has the figures.

python -m benchmarks.serving streams CORPUS 50 100 200
python -m benchmarks.serving decisions clinc150.jsonl.gz
python -m benchmarks.serving failover
"""

import asyncio
import gc
import json
import os
import random
import secrets
import sys
import time
from contextlib import AsyncExitStack, suppress
from itertools import cycle, islice
from pathlib import Path
from typing import Annotated

import aiohttp
import numpy as np
import typer
from rich.console import Console
from rich.progress import track
from rich.table import Table

from benchmarks import recordings
from benchmarks.rig import LLM, Call, Setup, speech
from benchmarks.rig.core_agent import CoreAgent
from benchmarks.rig.voices import synthesise
from benchmarks.servers import ISOLATED, Server, is_isolated, ray_cluster, voicelight_serve
from voicelight.audio import SAMPLE_RATE, read
from voicelight.evidence.client import wire
from voicelight.evidence.encoder import FRAME
from voicelight.training.jsonl import read_rows

FRAME_S = FRAME / SAMPLE_RATE
WARM_UP_S = 1.0
ASK_EVERY_S = 5.0
BUDGETS_S = (0.25, 0.5, 2.0)
INTENT = {
    "type": "choice",
    "text": "What does the caller want?",
    "options": ["banking", "travel", "food", "something else"],
}
TOPICS = ("a person", "money", "a booking", "a complaint", "the time", "a place", "help", "a car", "work")
QUESTION, ANSWER = "What time do you close today?", "At six."

app = typer.Typer(help=__doc__, add_completion=False)
Json = Annotated[bool, typer.Option("--json")]


@app.command()
def streams(
    corpus: Annotated[Path, typer.Argument(exists=True, help="A folder of audio corpora.")],
    counts: list[int],
    tick_ms: Annotated[list[float] | None, typer.Option(help="May be repeated.")] = None,
    seconds: float = 10,
    asks: Annotated[bool, typer.Option(help="Each stream also asks Smart Turn every 5 s.")] = False,
    faulty: Annotated[bool, typer.Option(help="Add clients that stall, flood and send nonsense.")] = False,
    as_json: Json = False,
) -> None:
    """The delay from a step's last sample being due to its evidence arriving, with the server on one core."""
    clips = recordings.rows(corpus, "librispeech", "test")[:10]
    audio = np.concatenate([read(corpus / clip["file"]) for clip in clips])
    frames = [
        wire.pack(f, agent_speaking=False) for f in audio[: len(audio) // FRAME * FRAME].reshape(-1, FRAME)
    ]
    *others, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others)
    gc.freeze()
    rows = []
    for tick in _progress(tick_ms or [20]):
        options = "--no-decisions", "--tick-ms", tick, "--max-streams", max(counts) + 10
        with voicelight_serve(*options, prelude=f"import os; os.sched_setaffinity(0, [{core}])") as server:
            for count in counts:
                row = asyncio.run(_streams(server, frames, count, seconds, asks, faulty))
                rows.append({"Streams": count, "Tick, ms": tick} | row)
    _show(rows, as_json)


async def _streams(
    server: Server, frames: list, count: int, seconds: float, asks: bool, faulty: bool
) -> dict:
    def counters() -> np.ndarray:
        sizes = (server.metric(f"voicelight_batch_size_{part}", model="adapter") for part in ("sum", "count"))
        return np.array([*sizes, sum(server.process.cpu_times()[:2])])

    url, before, chance = server.url + wire.PATH, counters(), random.Random(0)
    steps = round((WARM_UP_S + seconds) / FRAME_S)
    answers: list[float | None] = []

    async def talk(socket, began: float) -> np.ndarray:
        due = began + FRAME_S * np.arange(1, steps + 1)
        arrived = np.full(steps, np.inf)  # Evidence that never comes counts against the server.
        first, every = chance.randrange(len(frames)), round(ASK_EVERY_S / FRAME_S)

        async def listen() -> None:
            covered = 0
            async for message in socket:
                said = json.loads(message.data)
                if said["type"] == "answer":
                    answers.append(said["p_end"])
                elif said["type"] == "evidence":
                    arrived[covered : said["samples"] // FRAME] = time.monotonic()
                    if (covered := said["samples"] // FRAME) == steps:
                        return

        listening = asyncio.create_task(listen())
        with suppress(ConnectionError, TimeoutError):
            for step, t in enumerate(due, first):
                await asyncio.sleep(t - time.monotonic())
                await socket.send_bytes(frames[step % len(frames)])
                if asks and step % every == 0:
                    await socket.send_str(wire.Ask(id=step).model_dump_json())
            await asyncio.wait_for(listening, 3)
        return (arrived - due)[round(WARM_UP_S / FRAME_S) :]

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        sockets = [await session.ws_connect(url) for _ in range(count)]
        faults = [asyncio.create_task(f) for f in _faults(session, url, frames)] if faulty else []
        began = time.monotonic()
        delays = await asyncio.gather(*(talk(s, began + chance.uniform(0, FRAME_S)) for s in sockets))
        elapsed = time.monotonic() - began
        for fault in faults:
            fault.cancel()
    jobs, batches, cpu_s = counters() - before
    p50, p99 = np.quantile(1000 * np.concatenate(delays), [0.5, 0.99], method="higher").round().tolist()
    row = {"Mean batch": round(jobs / batches, 1), "p50, ms": p50, "p99, ms": p99}
    row |= {"Core used, %": round(100 * cpu_s / elapsed), "MB": round(server.process.memory_info().rss / 1e6)}
    if asks:
        row["Asks answered, %"] = round(100 * np.mean([p_end is not None for p_end in answers]))
    if faulty:
        row["Cut off"] = round(server.metric("voicelight_refused_total"))
    return row


def _faults(session: aiohttp.ClientSession, url: str, frames: list) -> list:
    """None reads what the server sends, and each comes back a second after it has said its piece."""

    async def repeat(messages: list, pause_s: float = 0.0) -> None:
        while True:
            with suppress(aiohttp.ClientError, ConnectionError):
                async with session.ws_connect(url) as socket:
                    for message in messages:
                        await (socket.send_str if isinstance(message, str) else socket.send_bytes)(message)
                        await asyncio.sleep(pause_s)
                    await asyncio.sleep(1)

    return [
        repeat(frames, FRAME_S),
        repeat(frames, 60),
        repeat(frames[:300]),
        repeat([b"\0"] * 3000),
        repeat(["{not json"]),
        repeat([bytes(1_000_001)]),
    ]


@app.command()
def decisions(
    texts: Annotated[Path, typer.Argument(exists=True, help="Gzipped JSON lines with `text` and `split`.")],
    questions: Annotated[int, typer.Option(min=1, max=1 + len(TOPICS), help="In each request.")] = 1,
    seconds: float = 6,
    as_json: Json = False,
) -> None:
    """Answers a second, as ever more clients each send a new transcript once their last is answered."""
    said = [row["text"] for row in read_rows(texts, "test")]
    unseen = cycle(random.Random(0).sample(said, len(said)))
    asked = {topic: {"type": "yes_no", "text": f"Is the caller asking about {topic}?"} for topic in TOPICS}
    asked = dict(islice(({"intent": INTENT} | asked).items(), questions))

    async def measure(url: str, clients: int, seconds: float) -> dict:
        delays, began = [], time.monotonic()

        async def client(session: aiohttp.ClientSession) -> None:
            while (sent := time.monotonic()) < began + seconds:
                async with session.post(url, json={"questions": asked, "text": next(unseen)}) as response:
                    await response.read()
                delays.append(time.monotonic() - sent)

        async with aiohttp.ClientSession(raise_for_status=True) as session:
            await asyncio.gather(*(client(session) for _ in range(clients)))
        rate, p95 = questions * len(delays) / (time.monotonic() - began), np.quantile(delays, 0.95).item()
        return {
            "Clients": clients,
            "Requests": len(delays),
            "Answers/s": round(rate, 1),
            "p95, s": round(p95, 3),
        }

    rows = []
    with voicelight_serve() as server:
        asyncio.run(measure(url := server.url + "/v1/decide", 1, WARM_UP_S))
        for clients in _progress([1, 2, 4, 8, 16, 32]):
            rows.append(asyncio.run(measure(url, clients, seconds)))
            if rows[-1]["p95, s"] > BUDGETS_S[-1]:
                break
    _show(rows, as_json)
    best = {b: max((row["Answers/s"] for row in rows if row["p95, s"] <= b), default=0) for b in BUDGETS_S}
    _show([{"Budget, s": budget, "Answers/s": rate} for budget, rate in best.items()], as_json)


@app.command()
def failover(calls: int = 10, turns: int = 6, as_json: Json = False) -> None:
    """Whole calls on two Ray replicas, one of which is killed while the callers say their second turn."""
    if not is_isolated():
        cache_voices()
        os.execvp(ISOLATED[0], [*ISOLATED, *sys.orig_argv])
    os.environ[wire.TOKEN_VARIABLE] = secrets.token_urlsafe()
    with ray_cluster() as server:
        _show([asyncio.run(calls_through_a_crash(server, calls, turns))], as_json)


def cache_voices() -> None:
    """While the synthesiser can still be downloaded."""
    speech(QUESTION)
    synthesise(ANSWER)


async def calls_through_a_crash(server: Server, count: int, turns: int) -> dict:
    question = speech(0.2, QUESTION)
    setup = Setup(llm=LLM(default=ANSWER), config={"server": server.url})
    gaps: list[list[float]] = [[] for _ in range(turns)]

    async def talk(call: Call, offset_s: float) -> None:
        await asyncio.sleep(offset_s)
        for turn in range(turns):
            said = await call.caller.play(question)
            with suppress(TimeoutError):
                gaps[turn].append(await call.until_sound(10) - said.end)
            await call.settle(1.0)

    async def crash(first: Call) -> None:
        replicas = server.replicas()
        for replica in replicas:
            replica.cpu_percent()
        await first.until(lambda: first.caller.parts[1:], 60)
        await asyncio.sleep(1)
        # The busier one, so that some call is sure to lose its server.
        max(replicas, key=lambda replica: replica.cpu_percent()).kill()

    async with AsyncExitStack() as stack:
        calls = [await stack.enter_async_context(Call(CoreAgent, setup)) for _ in range(count)]
        await asyncio.gather(crash(calls[0]), *(talk(call, n / count) for n, call in enumerate(calls)))
        judges = [call.agent.conversation._listener.judge for call in calls]
        links = [judge.acoustic[0].connection for judge in judges]
        served = sum(bool(link and link.usable) for link in links)
    return {
        "Calls": count,
        "Lost their replica": sum(judge.failures["server"] > 0 for judge in judges),
        "Dropped": sum(bool(call.errors) or call.said("user") != [QUESTION] * turns for call in calls),
        "Turns answered": sum(map(len, gaps)),
        "Served at the end": served,
        "Longest gap by turn, s": [round(max(turn, default=np.inf), 2) for turn in gaps],
    }


def _progress(items: list):
    return track(items, "Measuring", console=Console(stderr=True), transient=True, auto_refresh=False)


def _show(rows: list[dict], as_json: bool) -> None:
    if as_json:
        print(json.dumps(rows))
        return
    table = Table(*rows[0])
    for row in rows:
        table.add_row(*map(str, row.values()))
    Console().print(table)


if __name__ == "__main__":
    app()
