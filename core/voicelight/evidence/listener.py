"""Runs one call's evidence models off the event loop, and dates what they find."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Protocol

import numpy as np

from voicelight.audio import SAMPLE_RATE, Resampler, Samples
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.config import Config
from voicelight.evidence import shuttle, wording
from voicelight.evidence.ending import judge
from voicelight.evidence.lag import LAGGING_S, Lag
from voicelight.evidence.voice.detector import VoiceDetector
from voicelight.evidence.voice.echo import EchoGate

logger = logging.getLogger(__name__)

LONGEST_BACKLOG_S = 30.0
AUDIO_IDLE_S = 0.5  # with no audio for this long, the caller is taken to be silent
WORDING_PATIENCE_S = 0.05
OVERLOADED_S = 1.5  # of lag

_MODEL_THREADS = ThreadPoolExecutor(thread_name_prefix="voicelight-models")


class Fail(Protocol):
    def __call__(self, message: str, *, once: str) -> None: ...


async def load(config: Config | None = None) -> None:
    """Open the weights that all calls share, so that the first call starts as fast as the rest."""
    await asyncio.to_thread(judge.open_models, config or Config())


class Listener:
    """Three lanes, each in order: audio, transcripts and scores. None waits for another."""

    def __init__(
        self,
        config: Config,
        *,
        clock: Callable[[], float],
        report: Callable[[ev.Event], object],
        fail: Fail,
    ) -> None:
        self.judge = judge.Judge(config)
        self._agent_speaking = False
        self._clock, self._report, self._fail = clock, report, fail
        self._detector = VoiceDetector()
        self._echo = EchoGate()
        self._resampler = Resampler()
        self._audio: deque[Samples] = deque()
        self._backlog = 0
        self._audio_s = self._arrived_t = 0.0
        self._sounding = False
        self._lag = Lag()
        self._heard_t: float | None = None  # as last reported
        self._has_audio = asyncio.Event()
        self._transcripts: asyncio.Queue[tuple[str, bool, str | None]] = asyncio.Queue()
        self._request: cmd.Score | None = None
        self._stt_ended_t: float | None = None
        self._has_request = asyncio.Event()
        self._remote: list[Callable[[], Awaitable[None]]] = []
        if config.server:
            from voicelight.evidence.client.link import Link  # needs the serve extra

            link = Link(config, self.judge.failures)
            self.judge.acoustic = link.serve(self.judge.acoustic)
            self._remote.append(link.run)

    def lanes(self) -> list[Callable[[], Awaitable[None]]]:
        return [self._detect, self._read, self._score, *self._remote]

    def hear(self, samples: Samples, rate: int) -> None:
        self._lag.arrived(len(samples) / rate, self._clock())
        self._queue(self._resampler.push(samples, rate))
        self.check_lag()

    def check_lag(self) -> None:
        """Report that the audio is being judged late, has got further, or has caught up."""
        now, before = self._clock(), self._heard_t
        heard_t = self._lag.heard_t(now)
        if (late_s := self._lag.waiting_s(now)) > OVERLOADED_S:
            self._fail(f"overloaded: the caller's audio is judged {late_s:.1f} s late", once="overload")
        if heard_t != before and (heard_t is None or before is None or heard_t - before > LAGGING_S):
            self._heard_t = heard_t
            self._report(ev.AudioLagging(now, heard_t))

    def _queue(self, samples: Samples) -> None:
        self._audio.append(samples)
        self._backlog += len(self._audio[-1])
        while self._backlog > LONGEST_BACKLOG_S * SAMPLE_RATE and len(self._audio) > 1:
            self._backlog -= len(self._audio.popleft())
            self.judge.failures["audio_dropped"] += 1
        self._arrived_t = self._clock()
        self._has_audio.set()

    def agent_is(self, *, replying: bool, speaking: bool) -> None:
        self._detector.replying, self._agent_speaking = replying, speaking

    def played(self, samples: Samples, rate: int, at_t: float) -> None:
        """Note audio that starts to play to the caller at `at_t`."""
        self._echo.played(samples, rate, at_t)

    def read(self, text: str, *, final: bool, language: str | None, over: str | None) -> None:
        """Pass on a transcript. `over` is what the agent was saying, if the words overlap it."""
        if language and language != self.judge.language and language.lower() not in wording.UNKNOWN:
            self.judge.language = language
            self._report(ev.LanguageChanged(self._clock(), str(language)))
        self.check_lag()
        self._transcripts.put_nowait((text, final, over))

    async def caught_up(self) -> None:
        await self._transcripts.join()

    def follow(self, command: cmd.Command) -> None:
        if isinstance(command, cmd.StartTurn):
            self.judge.start_turn()
        elif isinstance(command, cmd.Score):
            self._request = command  # in place of any that has not begun
            self._has_request.set()

    def stt_ended_turn(self) -> None:
        self._stt_ended_t = self._clock()
        self._has_request.set()

    async def _await_audio(self) -> None:
        for _ in range(2):  # one of these also times out when it is the event loop that has stalled
            with suppress(TimeoutError):
                async with asyncio.timeout(AUDIO_IDLE_S / 2):
                    await self._has_audio.wait()
                    return
        self._lag.went_silent()
        self.check_lag()
        if self._sounding:
            self._queue(np.zeros(round(AUDIO_IDLE_S * SAMPLE_RATE), np.float32))
        await self._has_audio.wait()

    async def _detect(self) -> None:
        while True:
            await self._await_audio()
            self._has_audio.clear()
            samples, arrived_t, received_s = (
                np.concatenate(self._audio),
                self._arrived_t,
                self._lag.received_s,
            )
            self._audio.clear()
            self._backlog = 0
            try:
                events = await shuttle.run(partial(self._push, samples, arrived_t))
            except Exception as error:
                self._fail(
                    f"voice detection failed, so turns follow transcripts alone: {error!r}", once="voice"
                )
                events = [ev.SoundStopped(self._audio_s)] if self._sounding else []
            now = self._clock()
            for event in events:
                if isinstance(event, ev.BackgroundSpeech | ev.EchoHeard):
                    self._report(replace(event, t=now))
                    continue
                if not isinstance(event, ev.Murmur):
                    self._sounding = not isinstance(event, ev.SoundStopped)
                age_s = (self._audio_s - event.t) + (now - arrived_t)
                self._report(replace(event, t=now, ago_s=event.ago_s + age_s))
            self._lag.judged_s = received_s

    def _push(self, samples: Samples, arrived_t: float) -> list[ev.VoiceEvent]:
        self._audio_s += len(samples) / SAMPLE_RATE
        self.judge.hear(samples, agent_speaking=self._agent_speaking)
        events = self._detector.push(samples, self._echo.push(samples, arrived_t, sounding=self._sounding))
        echo = self._echo.report(self._audio_s)
        return [echo, *events] if echo else events

    async def _read(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            text, final, over = await self._transcripts.get()
            p_backchannel = None
            if over and text:
                job = loop.run_in_executor(_MODEL_THREADS, self.judge.p_backchannel, text, over)
                try:
                    p_backchannel = await asyncio.wait_for(job, WORDING_PATIENCE_S)
                except Exception:
                    self.judge.failures["backchannel"] += 1
            self._transcripts.task_done()
            self._report(ev.Transcript(self._clock(), text, final, p_backchannel))

    async def _score(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._has_request.wait()
            self._has_request.clear()
            if request := self._request:
                ended = self._stt_ended_t is not None and self._stt_ended_t >= request.pause_t
                job = partial(self.judge.score, request, stt_says_end=ended or None)
                try:
                    evidence = await loop.run_in_executor(_MODEL_THREADS, job)
                except Exception:
                    self.judge.failures["score"] += 1
                    logger.exception("Scoring a pause failed; waiting by the timer")
                else:
                    self._report(replace(evidence, t=self._clock()))
