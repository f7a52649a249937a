"""The end-of-turn model alone, for a framework that keeps its own VAD and turn-taking."""

import asyncio
from dataclasses import dataclass

from voicelight import audio
from voicelight.control.commands import Score
from voicelight.control.config import Config
from voicelight.control.wait import WaitPolicy
from voicelight.evidence.ending.judge import Judge


@dataclass(frozen=True, slots=True)
class Verdict:
    """`wait_s` of silence ends the turn. `p_end` is None when no model could judge the pause."""

    p_end: float | None
    wait_s: float


class Endpointer:
    """One caller. The frameworks show such a model no words, so it goes by sound and the caller's pace."""

    def __init__(self, config: Config) -> None:
        self._judge = Judge(config)
        self._policy = WaitPolicy(config.preset)
        self._resampler = audio.Resampler()
        self._heard_s = 0.0
        self._pause_s: float | None = None  # in seconds of audio
        self._in_turn = False

    @property
    def silence_s(self) -> float:
        return 0.0 if self._pause_s is None else self._heard_s - self._pause_s

    def hear(self, pcm: bytes, rate: int, channels: int = 1) -> None:
        samples = audio.from_pcm(pcm, channels)
        self._heard_s += len(samples) / rate
        self._judge.hear(self._resampler.push(samples, rate), agent_speaking=False)

    def speech_started(self) -> None:
        if not self._in_turn:
            self._judge.start_turn()
        self._policy.observe_hold(self.silence_s)
        self._in_turn, self._pause_s = True, None

    async def paused(self, ago_s: float) -> Verdict:
        self._pause_s = self._heard_s - ago_s
        request = Score(self._heard_s, self._pause_s, "", "", "speech")
        evidence = await asyncio.to_thread(self._judge.score, request)
        p_end = evidence.p_end if evidence.sources else None
        return Verdict(p_end, self._policy.wait_s(p_end))

    def turn_ended(self) -> None:
        self._in_turn, self._pause_s = False, None
