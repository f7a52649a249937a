"""The agent's voice comes back through a real room. Does it interrupt itself, and can the caller still?

    python -m benchmarks.echo CORPUS stock ours ours@livekit
    python -m benchmarks.echo CORPUS ours --guard webrtc

Calls run in virtual time. docs/telephony.md has the figures.
"""

import asyncio
import random
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Annotated
from unittest.mock import patch

import numpy as np
import typer
from rich.console import Console
from rich.progress import track

from benchmarks import recordings
from benchmarks.overlap import STATEMENTS
from benchmarks.rig import LLM, Call, Clip, run, speech
from benchmarks.rig.room import Room
from benchmarks.rig.services import bare
from benchmarks.rig.voices import RATE, synthesise
from benchmarks.trials import System, Trial, show
from voicelight.audio import SAMPLE_RATE, Samples, from_pcm, read, to_pcm
from voicelight.evidence.listener import Listener

REPLIES = (*STATEMENTS, "No problem. Is there anything else?", "Sorry, what was the name?", "Thank you.")
Guard = StrEnum("Guard", ["gate", "webrtc"])


def trials(corpus: Path, system: System, split: str, size: int, echo: Room) -> Iterator[Trial]:
    """Each call has a room and a delay of its own, and half of them are at 8 kHz in mu-law."""
    rng = random.Random(split)
    responses = [read(path) for path in sorted((corpus / "rooms").glob("*.flac"))]

    def call(i: int, **options) -> Call:
        room = replace(echo, delay_s=rng.uniform(0.1, 0.4), response=responses[i % len(responses)])
        return room.around(system.call(rate=rng.choice([8000, SAMPLE_RATE]), **options))

    for i in range(size // 2):
        first, second = rng.sample(REPLIES, 2)
        yield partial(_two_replies, partial(call, i, greeting=first, llm=LLM(default=second)))
    words = [row for row in recordings.rows(corpus, "commands", split) if row["text"] in ("stop", "no")]
    sentences = [
        r for r in recordings.rows(corpus, "librispeech", split) if r.get("text") and r["seconds"] < 6
    ]
    for i, row in enumerate((sentences[: size // 4] + words)[:size]):
        clip = recordings.clip(corpus, row, at=rng.uniform(1.3, 3.5))
        yield partial(_interruption, partial(call, i, greeting=rng.choice(STATEMENTS)), clip)


async def _two_replies(dial) -> dict:
    """The greeting, before anything is known of the line, and the answer to a question."""
    async with dial() as call:
        await _until_said(call, call.setup.greeting)
        asked = await call.caller.play(speech("Can you tell me more?"))
        await _until_said(call, call.setup.llm.default)
    users = [bare(text) for text in call.said("user")]
    turns = [t for t, _ in call.llm.requests[1:]]
    whole = [text in call.said("assistant") for text in (call.setup.greeting, call.setup.llm.default)]
    falsely = [not whole[0] or any(t < asked.start for t in turns), not whole[1]]
    falsely[1] |= not falsely[0] and users != [bare(asked.text)]
    gains = [moment.gain_db for moment in call.ear.moments()]
    return {"replies": 2, "false": sum(falsely), "ducks": sum(a > -6 >= b for a, b in pairwise(gains))}


async def _until_said(call: Call, text: str) -> None:
    """Until the text has had time to play, and its echo to be answered."""
    with suppress(TimeoutError):
        await call.until_sound(10)
    await asyncio.sleep(synthesise(text).seconds + 2.2)


async def _interruption(dial, clip: Clip) -> dict:
    async with dial() as call:
        [sound] = call.caller.start(clip, at=0)
        await call.sleep_until(sound.end + 0.7)
        await call.until(lambda: call.now() > sound.end + 4 or _user_words(call))
        words = _user_words(call)
    own = [moment for moment in call.ear.moments() if moment.sentence is call.tts.sentences[0]]
    cut = own[-1].position < call.tts.sentences[0].words[-1].start
    return {
        "worked": bool(cut and sound.start - 0.4 < own[-1].t < sound.end + 0.5 and sound.text in words),
        "exact": words == sound.text,
        "quieter_s": call.ear.quieter_from(sound.start) - sound.start,
    }


def _user_words(call: Call) -> str:
    return bare(" ".join(message.text for message in call.agent.history() if message.role == "user"))


def report(rows: list[dict]) -> dict:
    quiet, loud = ([row for row in rows if ("replies" in row) == kind] for kind in (True, False))
    worked = [row for row in loud if row["worked"]]
    return {
        "False interruptions": f"{sum(r['false'] for r in quiet)} in {sum(r['replies'] for r in quiet)}",
        "False ducks": sum(row["ducks"] for row in quiet),
        "Real ones that work": f"{len(worked)} of {len(loud)}",
        "With no echoed word stored": sum(row["exact"] for row in worked),
        "Onset to -10 dB, median ms": round(1000 * median(r["quieter_s"] for r in worked))
        if worked
        else None,
    }


class _WebRTCListener(Listener):
    """The alternative to the gate: WebRTC's canceller, from LiveKit, in front of the detector."""

    def __init__(self, *arguments, **options) -> None:
        from livekit import rtc

        super().__init__(*arguments, **options)
        self._frame, self._canceller = rtc.AudioFrame, rtc.AudioProcessingModule(echo_cancellation=True)
        self._far, self._fed = np.zeros(60 * RATE, np.float32), 0

    def played(self, samples: Samples, rate: int, at_t: float) -> None:
        self._far[round(at_t * rate) :][: len(samples)] = samples

    def hear(self, samples: Samples, rate: int) -> None:
        for near in samples.reshape(-1, rate // 100):
            far = self._far.reshape(-1, RATE // 100)[self._fed]
            self._fed += 1
            self._canceller.process_reverse_stream(self._frame(to_pcm(far), RATE, 1, len(far)))
            frame = self._frame(bytearray(to_pcm(near)), rate, 1, len(near))
            self._canceller.set_stream_delay_ms(0)  # it finds the delay for itself
            self._canceller.process_stream(frame)
            super().hear(from_pcm(bytes(frame.data)), rate)


def main(
    corpus: Annotated[Path, typer.Argument(exists=True, help="A folder of audio corpora, with rooms.")],
    systems: list[str],
    guard: Annotated[Guard, typer.Option(help="What keeps echo from VoiceLight's detector.")] = Guard.gate,
    db: Annotated[float, typer.Option(help="The echo's level against the agent's voice.")] = -20,
    transcribed: Annotated[bool, typer.Option(help="Whether the STT transcribes the echo.")] = True,
    misheard: Annotated[
        float, typer.Option(help="The share of echoed words that the STT gets wrong.")
    ] = 0.15,
    split: str = "test",
    size: Annotated[int, typer.Option(help="Replies, and real interruptions.")] = 100,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    if guard is Guard.webrtc:
        patch("voicelight.conversation.Listener", _WebRTCListener).start()
    echo = Room(0, db, transcribed=transcribed, misheard=misheard)
    reports = {}
    for name in systems:
        calls = list(trials(corpus, System(name), split, size, echo))
        reports[name] = report([run(call()) for call in track(calls, name, console=Console(stderr=True))])
    show(reports, as_json)


if __name__ == "__main__":
    typer.run(main)
