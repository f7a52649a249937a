"""Runs one call's evidence models off the event loop, and dates what they find."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voicelight.audio import SAMPLE_RATE, Resampler, Samples
from voicelight.control import events as ev
from voicelight.control.commands import Score
from voicelight.control.config import Config
from voicelight.evidence import shuttle
from voicelight.evidence.ending import judge
from voicelight.evidence.voice.detector import VoiceDetector
from voicelight.evidence.voice.echo import EchoGate

logger = logging.getLogger(__name__)

LONGEST_BACKLOG_S = 30.0
AUDIO_IDLE_S = 0.5  # with no audio for this long, the caller is taken to be silent
WORDING_PATIENCE_S = 0.05
ECHO_EVERY_HOPS = 6

_MODEL_THREADS = ThreadPoolExecutor(thread_name_prefix="voicelight-models")


async def load(config: Config | None = None) -> None:
    """Open the weights that all calls share, so that the first call starts as fast as the rest."""
    await asyncio.to_thread(judge.load, config or Config())


class Listener:
    """Three lanes, each in order: audio, transcripts and scores. None waits for another."""

    def __init__(
        self,
        config: Config,
        *,
        clock: Callable[[], float],
        report: Callable[[ev.Event], None],
        fail: Callable[[str], None],
    ) -> None:
        self.judge = judge.Judge(config)
        self.agent_speaking = False
        self._clock, self._report, self._fail = clock, report, fail
        self._detector = VoiceDetector()
        self._echo = EchoGate()
        self._resampler = Resampler()
        self._audio: deque[Samples] = deque()
        self._backlog = 0
        self._audio_s = self._arrived_t = 0.0
        self._sounding = self._broken = False
        self._has_audio = asyncio.Event()
        self._transcripts: asyncio.Queue[tuple[str, bool, str | None]] = asyncio.Queue()
        self._request: Score | None = None
        self._stt_ended_t: float | None = None
        self._has_request = asyncio.Event()
        self._remote: list[Callable[[], Coroutine[Any, Any, None]]] = []
        if config.server:
            from voicelight.evidence.client.link import Link  # needs the serve extra

            link = Link(config, self.judge.failures)
            self.judge.acoustic = link.serve(self.judge.acoustic)
            self._remote.append(link.run)

    def lanes(self) -> list[Coroutine[Any, Any, None]]:
        return [self._detect(), self._read(), self._score(), *(run() for run in self._remote)]

    def hear(self, samples: Samples, rate: int) -> None:
        self._audio.append(self._resampler.push(samples, rate))
        self._backlog += len(self._audio[-1])
        while self._backlog > LONGEST_BACKLOG_S * SAMPLE_RATE and len(self._audio) > 1:
            self._backlog -= len(self._audio.popleft())
            self.judge.failures["audio_dropped"] += 1
        self._arrived_t = self._clock()
        self._has_audio.set()

    def played(self, samples: Samples, rate: int, at_t: float) -> None:
        """Note audio that starts to play to the caller at `at_t`."""
        self._echo.played(samples, rate, at_t)

    def read(self, text: str, *, final: bool, over: str | None) -> None:
        """Pass on a transcript. `over` is what the agent was saying, if the words overlap it."""
        self._transcripts.put_nowait((text, final, over))

    async def caught_up(self) -> None:
        await self._transcripts.join()

    def score(self, request: Score) -> None:
        """Ask for a score. A request that has not begun is replaced."""
        self._request = request
        self._has_request.set()

    def stt_ended_turn(self) -> None:
        self._stt_ended_t = self._clock()
        self._has_request.set()

    async def _detect(self) -> None:
        while True:
            try:
                async with asyncio.timeout(AUDIO_IDLE_S if self._sounding else None):
                    await self._has_audio.wait()
            except TimeoutError:
                self.hear(np.zeros(round(AUDIO_IDLE_S * SAMPLE_RATE), np.float32), SAMPLE_RATE)
            self._has_audio.clear()
            samples, arrived_t = np.concatenate(self._audio), self._arrived_t
            self._audio.clear()
            self._backlog = 0
            try:
                events = await shuttle.run(partial(self._push, samples, arrived_t))
            except Exception as error:
                if not self._broken:
                    self._fail(f"voice detection failed, so turns follow transcripts alone: {error!r}")
                events = [ev.SoundStopped(self._audio_s)] if self._sounding else []
                self._broken = True
            now = self._clock()
            for event in events:
                if isinstance(event, ev.BackgroundSpeech | ev.EchoHeard):
                    self._report(replace(event, t=now))
                    continue
                self._sounding = not isinstance(event, ev.SoundStopped)
                age_s = (self._audio_s - event.t) + (now - arrived_t)
                self._report(replace(event, t=now, ago_s=event.ago_s + age_s))

    def _push(self, samples: Samples, arrived_t: float) -> list[ev.VoiceEvent]:
        self._audio_s += len(samples) / SAMPLE_RATE
        self.judge.hear(samples, agent_speaking=self.agent_speaking)
        before = self._echo.masked // ECHO_EVERY_HOPS
        events = self._detector.push(samples, self._echo.push(samples, arrived_t, sounding=self._sounding))
        if self._echo.masked // ECHO_EVERY_HOPS > before:
            events.append(ev.EchoHeard(self._audio_s))
        return events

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
            self._report(ev.Transcript(self._clock(), text, final, p_backchannel))
            self._transcripts.task_done()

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
