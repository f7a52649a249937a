"""Plays a script through one system, with every option at its default, and observes the call."""

import asyncio
import importlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.differential.caller import ScriptedCaller
from benchmarks.differential.observation import Observation, played
from benchmarks.differential.script import Script
from benchmarks.differential.services import Dialogue, FlawedSTT
from benchmarks.differential.voices import at_level, recording
from benchmarks.rig import LLM, Call, Clip, Setup
from benchmarks.rig.caller import Caller
from benchmarks.rig.room import Room
from voicelight.audio import SAMPLE_RATE

PAIRS = {"Pipecat": ("stock", "ours"), "LiveKit": ("stock@livekit", "ours@livekit")}
SYSTEMS = [system for pair in PAIRS.values() for system in pair]
LONGEST_CALL_S = 180.0
REVERBERATION_S = 0.5  # A longer response makes echo much dearer to compute.
NOISE_S = 60

_sessions: dict[str, object] = {}


async def play(corpus: Path, script: Script, system: str) -> Observation:
    """A crash or a hang is part of the observation."""
    seen = Observation(script.fingerprint)
    call = _dial(corpus, script, system)
    caller = ScriptedCaller(corpus, script, call)
    try:
        async with asyncio.timeout(LONGEST_CALL_S) as limit, call:
            if script.noise:
                file, db = script.noise
                noise = at_level(np.resize(recording(corpus / file), NOISE_S * SAMPLE_RATE), db)
                call.caller.start(Clip(noise), at=0)
            await caller.talk()
            seen.closed_t = call.now()
    except Exception:
        seen.failure = "hung" if limit.expired() else "crashed"
        call.errors.append(traceback.format_exc())
    seen.history = call.history = call.agent.history()
    seen.said, seen.transcribed, seen.written = caller.said, call.stt.delivered, call.llm.written
    seen.played, seen.stored, seen.tools = played(call.ear), call.agent.stored, call.llm.tools_started
    seen.errors, seen.story = call.errors, call.story()
    return seen


def _dial(corpus: Path, script: Script, system: str) -> Call:
    family, _, framework = system.partition("@")
    application = importlib.import_module(f"benchmarks.differential.{framework or 'pipecat'}_app")
    agent = partial(getattr(application, family.title()), stateless=script.stateless)
    llm = LLM(tools={tool.name: tool.seconds for tool in script.tools}, first_token_s=script.first_token_s)
    with _shared_models():
        call = Call(agent, Setup(stt=script.stt, llm=llm, tts=script.tts, rate=script.rate))
    call.stt, call.llm = FlawedSTT(script, call.now), Dialogue(script, llm, call.now)
    call.caller = Caller(call.now, script.rate, transcribe=lambda _: None)
    if echo := script.echo:
        response = recording(corpus / echo.room)[: round(REVERBERATION_S * SAMPLE_RATE)]
        Room(echo.delay_s, echo.db, response, misheard=0.1, sound_only=not echo.transcribed).around(call)
    return call


@contextmanager
def _shared_models() -> Iterator[None]:
    """Stock opens its models for every call. An ONNX session keeps no state, so one of each will do."""
    import onnxruntime  # After VoiceLight, which turns its telemetry off.

    open_session = onnxruntime.InferenceSession

    def shared(path, *arguments, **options):
        if str(path) not in _sessions:
            _sessions[str(path)] = open_session(path, *arguments, **options)
        return _sessions[str(path)]

    with patch.object(onnxruntime, "InferenceSession", shared):
        yield
