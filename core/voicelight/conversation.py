"""The one asyncio driver that both plugins use: it joins evidence, controller and playout."""

import asyncio
import logging
import math
from contextlib import suppress
from typing import Generic, Protocol

from voicelight import audio
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.candidates import Prepared
from voicelight.control.config import Config, check_choice
from voicelight.control.controller import Controller
from voicelight.evidence.listener import Listener
from voicelight.observe.journal import Journal, Subscriber
from voicelight.playout import Chunk, Heard, Output, Playout
from voicelight.playout.player import DUCKED
from voicelight.playout.utterance import Cue

logger = logging.getLogger(__name__)

LONGEST_TRANSCRIPT = 20_000  # characters; about twenty minutes of speech
SAMPLE_RATES = range(8_000, 192_001)

_GAINS: dict[type, float] = {cmd.Duck: DUCKED, cmd.Pause: 0.0, cmd.Resume: 1.0}

Action = cmd.Command | ev.SpeechStarted | ev.SoundStopped


class Host(Protocol[Cue]):
    """The framework's side of a call."""

    async def act(self, action: Action) -> None:
        """Carry out a command, or pass on a speech edge. Called in order, one at a time.

        By the time of an `Interrupt` the reply has faded out. The host stops the framework's own
        work on it, and calls `Conversation.cut` once no more of it can arrive.
        """

    async def play(self, output: Output[Cue]) -> None:
        """Take what the playout releases."""

    async def fail(self, message: str) -> None:
        """Report a problem that the call survives."""


class Companion(Protocol):
    """Work that goes on beside a call, such as answering questions about its turns."""

    async def run(self) -> None:
        """Runs from the start of the call, and is cancelled at its end."""

    async def before_reply(self) -> None:
        """Awaited between a commit and the host's hearing of it."""


class Conversation(Generic[Cue]):
    """One call. Hints and subscriptions may come before `start`; everything else comes after."""

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or Config()
        self.companion: Companion | None = None
        self._journal = Journal(self.fail)
        self._controller: Controller | None = None
        self._hints: list[ev.Event] = []
        self._actions: asyncio.Queue[Action | str] = asyncio.Queue()
        self._wake = asyncio.Event()
        self._settled = asyncio.Event()
        self._interruptions = 0
        self._tasks: list[asyncio.Task[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._reported: set[str] = set()
        self._started_t: float | None = None
        self._generating = self._replying = self._cutting = self._revoking = False
        self._alive_t = -math.inf

    def start(self, host: Host[Cue], playout: Playout[Cue], *, prepares: Prepared = "nothing") -> None:
        self._journal.open(self.config, prepares=prepares)
        self.playout, self._host = playout, host
        self._loop = asyncio.get_running_loop()
        self._started_t = self._loop.time()
        self._controller = Controller(self.config, prepares=prepares)
        self.listener = Listener(self.config, clock=lambda: self.now, report=self.tell, fail=self.fail)
        self._tasks = [
            asyncio.create_task(job) for job in (self._act(), self._play(), *self.listener.lanes())
        ]
        self._settled.set()
        if self.companion:
            self._tasks.append(asyncio.create_task(self.companion.run()))
        for hint in self._hints:
            self.tell(hint)

    async def stop_listening(self) -> None:
        """Store what the caller has said so far. What the agent has left to say plays out."""
        if self._controller:
            await self.listener.caught_up()
            self.tell(ev.CallEnded(self.now))
            self._controller = None
            self.playout.set_gain(1.0)
            self._wake.set()
            await self._actions.join()

    async def aclose(self) -> None:
        self._controller = None
        if self._timer:
            self._timer.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._journal.close()

    @property
    def now(self) -> float:
        return 0.0 if self._started_t is None else self._loop.time() - self._started_t

    # The application

    def subscribe(self, callback: Subscriber) -> None:
        """Call `callback` with every record. It runs on the loop: keep it quick, or make it async."""
        self._journal.subscribers.append(callback)

    def set_preset(self, preset: ev.Preset) -> None:
        check_choice("preset", preset, ev.Preset)
        self.tell(ev.PresetChanged(self.now, preset))

    def expect(self, expectation: ev.Expectation) -> None:
        check_choice("expectation", expectation, ev.Expectation)
        self.tell(ev.Expect(self.now, expectation))

    # The caller

    def hear(self, pcm: bytes, rate: int, channels: int = 1) -> None:
        """Take the caller's next audio, as 16-bit PCM."""
        if self._controller and pcm:
            try:
                if rate not in SAMPLE_RATES:
                    raise ValueError(f"a sample rate of {rate} Hz is outside 8 to 192 kHz")
                samples = audio.from_pcm(pcm, channels)
                self.listener.hear(samples, rate)
                self._journal.hear(samples, rate)
            except ValueError as error:
                self.fail(f"skipping malformed audio frames: {error}", once="audio")

    def transcript(self, text: str, *, final: bool, language: str | None = None) -> None:
        if not self._controller:
            return
        if len(text) > LONGEST_TRANSCRIPT:
            self.fail(f"refused a transcript of {len(text)} characters; the limit is {LONGEST_TRANSCRIPT}")
            return
        if language:
            self.listener.judge.language = language
        playing = self.playout.utterances[0].heard if self.playout.playing else None
        self.listener.read(text, final=final, over=playing)

    # The agent

    def reply_started(self) -> None:
        """The LLM has begun a reply, which lasts until `reply_generated` and the end of its audio."""
        self._generating = True
        self.speech_added()

    def reply_generated(self) -> None:
        self._generating = False
        self._wake.set()

    def speech_added(self) -> None:
        """Something was added to the playout."""
        self._wake.set()
        utterances = self.playout.utterances
        if utterances:
            self._journal.stopwatch.reply_grew(self.now, has_audio=utterances[0].length > 0)
        if self._generating or any(utterance.interruptible for utterance in utterances):
            self._show_life()

    async def may_run_tools(self) -> bool:
        """Wait until the turn is unlikely to be taken back. False if the reply was dropped meanwhile."""
        interruptions = self._interruptions
        await self._settled.wait()
        return interruptions == self._interruptions

    def open_with(self, samples: audio.Samples, rate: int) -> bool:
        """Play a sound with no words ahead of the reply, unless that already has audio."""
        self._wake.set()
        return not self._cutting and self.playout.open_with(samples, rate)

    def cut(self) -> tuple[list[Heard], list[Cue]]:
        """Drop the reply now. Returns the words heard since the last were released, and the cues."""
        now = self.now
        cut, heard, cues = self.playout.cut(now, heard=not self._revoking)
        for word in heard:
            self.tell(ev.WordHeard(now, word.text.strip()))
        if cut:
            self._journal.publish(cut)
        if self._replying and not self._cutting and not self.playout.playing:
            self.tell(ev.ReplyEnded(now))
        self._replying = self.playout.playing
        self._generating = self._cutting = self._revoking = False
        self.listener.agent_speaking = self.playout.playing
        self._wake.set()
        return heard, cues

    def tell(self, event: ev.Event) -> None:
        """Give the controller an event, and act on what it decides."""
        controller = self._controller
        if controller is None:
            if self._started_t is None:
                self._hints.append(event)
            return
        commands = controller.handle(event)
        if isinstance(event, ev.SpeechStarted | ev.SoundStopped):
            self._actions.put_nowait(event)
        for command in commands:
            self._apply(command)
        if controller.settled:
            self._settled.set()
        else:
            self._settled.clear()
        if self._timer:
            self._timer.cancel()
        if (deadline := controller.deadline) < math.inf:
            self._timer = self._loop.call_later(deadline - self.now, self._tick, deadline)
        for item in (event, *commands):
            self._journal.publish(item)

    def _tick(self, deadline: float) -> None:
        self.tell(ev.Tick(max(self.now, deadline)))

    def _apply(self, command: cmd.Command) -> None:
        match command:
            case cmd.Duck() | cmd.Pause() | cmd.Resume():
                if not self._cutting:
                    self.playout.set_gain(_GAINS[type(command)])
            case cmd.Score():
                self.listener.score(command)
            case cmd.StartTurn():
                self.listener.judge.start_turn()
            case cmd.Interrupt(reason=reason):
                self._cutting, self._revoking = True, reason == "continuation"
                self._interruptions += 1
                self.playout.hold()
                if reason == "stalled":
                    self.fail(f"the LLM or TTS gave no speech for {self.config.reply_timeout_s:g} s")
                elif reason == "tool_limit":
                    limits = f"{self.config.tool_timeout_s:g} s or {self.config.max_tool_rounds} rounds"
                    self.fail(f"cancelled the tools of a reply at their limit of {limits}")
            case cmd.Abandon(untranscribed_s=seconds) if seconds > 1.5:
                self.fail(f"the STT returned nothing for {seconds:.1f} s of speech", once="stt")
        self._wake.set()
        self._actions.put_nowait(command)

    def fail(self, message: str, *, once: str | None = None) -> None:
        """Report a problem that the call survives: only the first of those that share a `once`."""
        if once not in self._reported:
            self._actions.put_nowait(message)
        if once:
            self._reported.add(once)

    def _show_life(self) -> None:
        if not self._cutting and (not self._replying or self.now > self._alive_t + 1.0):
            self._replying, self._alive_t = True, self.now
            self.tell(ev.ReplyStarted(self.now))

    async def _act(self) -> None:
        while True:
            action = await self._actions.get()
            try:
                if isinstance(action, str):
                    await self._host.fail(action)
                    continue
                if isinstance(action, cmd.Interrupt) and self.playout.playing:
                    await asyncio.sleep(0)  # lets the fade-out be sent
                    await asyncio.sleep(self.playout.silent_t - self.now)
                if isinstance(action, cmd.Commit) and action.reason != "call_ended" and self.companion:
                    await self.companion.before_reply()
                await self._host.act(action)
            except Exception:
                logger.exception("Carrying out %s failed", type(action).__name__)
            finally:
                if isinstance(action, cmd.Interrupt) and self._cutting:
                    self.cut()
                self._actions.task_done()

    async def _play(self) -> None:
        playout = self.playout
        while True:
            self._wake.clear()
            try:
                for output in playout.advance(self.now):
                    await self._release(output)
            except Exception as error:
                self.fail(f"playout failed, and the reply was dropped: {error!r}")
                self.cut()
            self.listener.agent_speaking = playout.playing
            if self._replying and not (self._generating or self._cutting or playout.utterances):
                self._replying = False
                self.tell(ev.ReplyEnded(self.now))
            with suppress(TimeoutError):
                delay_s = playout.deadline - self.now
                async with asyncio.timeout(delay_s if delay_s < math.inf else None):
                    await self._wake.wait()

    async def _release(self, output: Output[Cue] | ev.AgentEvent) -> None:
        if isinstance(output, ev.AgentEvent):
            self._replying = True
            self.tell(output)
            return
        if isinstance(output, Heard):
            self.tell(ev.WordHeard(self.now, output.text.strip()))
        elif isinstance(output, Chunk):
            rate, ends_t = self.playout.rate, self.playout.position.dry_t
            self.listener.played(output.samples, rate, ends_t - len(output.samples) / rate)
            if self._replying and self.playout.silent_t > self.now:
                self._show_life()
        await self._host.play(output)
