"""Imports and commands, each in a new process, on a small input and on a ten times larger one.

python -m benchmarks.interfaces CORPUS turns.jsonl
"""

import json
import subprocess
import sys
import time
import wave
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from benchmarks import recordings
from benchmarks.rig import Call, Setup, run
from benchmarks.rig.core_agent import CoreAgent
from voicelight.audio import SAMPLE_RATE, to_pcm

VOICELIGHT = Path(sys.executable).with_name("voicelight")
LOAD = "import asyncio, pipecat_voicelight as p; asyncio.run(p.load())"


def report(label: str, *command: object, repeats: int = 1) -> None:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return time.perf_counter() - began

    print(f"{min(once() for _ in range(repeats)):7.2f} s  {label}", flush=True)


def record(corpus: Path, turns: list[dict], path: Path, minutes: int) -> Path:
    """Writes real turns one after another. Returns the file of their transcripts."""
    lines = []
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        for turn in cycle(turns):
            if (at := file.tell() / SAMPLE_RATE) > 60 * minutes:
                break
            clip = recordings.clip(corpus, turn, at=0.5)
            file.writeframes(to_pcm(clip.samples))
            lines += [
                {"file": path.name, "t": at + part.end + 0.25, "text": part.text} for part in clip.parts
            ]
    path.with_suffix(".stt").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path.with_suffix(".stt")


async def log_call(corpus: Path, turns: list[dict], path: Path, minutes: int) -> None:
    async with Call(CoreAgent, Setup(config={"event_log": path, "speculation": "always"})) as call:
        for turn in cycle(turns):
            if call.now() > 60 * minutes:
                break
            await call.caller.play(recordings.clip(corpus, turn, at=0.5))
            await call.sleep_until(call.now() + 5)
            call.forget()


def main(corpus: Path, turns: Path, minutes: int = 6) -> None:
    for code in ("import voicelight", "import pipecat_voicelight", LOAD, "import livekit_voicelight"):
        report(code, sys.executable, "-c", code, repeats=3)
    report("voicelight --help", VOICELIGHT, "--help", repeats=3)
    chosen = recordings.turns(turns, "test")
    with TemporaryDirectory() as folder:
        for length in (minutes, 10 * minutes):
            wav, log = Path(folder, f"{length}.wav"), Path(folder, f"{length}.jsonl")
            transcripts = record(corpus, chosen, wav, length)
            report(f"replay, {length} min of audio", VOICELIGHT, "replay", wav, "--transcripts", transcripts)
            run(log_call(corpus, chosen, log, length))
            report(f"replay, {length} min log", VOICELIGHT, "replay", log, "--preset", "patient")
            report(f"timeline, {length} min log", VOICELIGHT, "timeline", log)


if __name__ == "__main__":
    typer.run(main)
