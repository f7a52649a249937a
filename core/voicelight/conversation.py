"""The one asyncio driver: it joins evidence, controller and playout, and is all that a plugin sees of them.

A plugin implements `Host`, and tells a `Conversation` what its framework does.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, Protocol

from voicelight import audio
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.config import Config, check_choice
from voicelight.control.controller import Controller
from voicelight.control.states import Floor, Reply
from voicelight.evidence.ending.endpointer import Endpointer, Verdict
from voicelight.evidence.ending.judge import AcousticSource, open_models
from voicelight.evidence.ending.smart_turn import download as download_models
from voicelight.evidence.listener import Listener, load
from voicelight.observe.eventlog import Record, type_name
from voicelight.observe.journal import Journal, Subscriber
from voicelight.playout.markup import speakable, speakable_stream
from voicelight.playout.player import Chunk, Finished, Line, Output, Playout, Recall, Sent
from voicelight.playout.utterance import Cue, Due, Heard, Utterance

__all__ = ["Conversation", "Host", "Record", "type_name"]
__all__ += ["Chunk", "Due", "Finished", "Heard", "Line", "Output", "Recall", "Sent", "Utterance"]
__all__ += [
    "Endpointer",
    "Verdict",
    "download_models",
    "load",
    "open_models",
    "speakable",
    "speakable_stream",
]

logger = logging.getLogger(__name__)

LONGEST_TRANSCRIPT = 20_000  # characters; about twenty minutes of speech
SAMPLE_RATES = range(8_000, 192_001)
SIGN_OF_LIFE_S = 1.0
RESTART_S = 0.2  # before a task that died is started again
LAST_WORDS_S = 5.0  # for the host to store them


class Host(Protocol[Cue]):
    """The framework's side of a call."""

    async def act(self, command: cmd.Command) -> None:
        """Carry out a command. Called in order, one at a time.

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
        self._actions: asyncio.Queue[cmd.Command | str] = asyncio.Queue()
        self._wake, self._decided = asyncio.Event(), asyncio.Event()
        self._interruptions = 0
        self._tasks: list[asyncio.Task[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._reported: set[str] = set()
        self._started_t: float | None = None
        self._alive_t = -math.inf

    def start(self, host: Host[Cue], line: Line, *, prepares: ev.Prepared = "nothing") -> None:
        self._journal.open(self.config, prepares=prepares)
        self._playout: Playout[Cue] = Playout(line)
        self._host, self._loop = host, asyncio.get_running_loop()
        self._started_t = self._loop.time()
        self._controller = Controller(self.config, prepares=prepares)
        self._listener = Listener(self.config, clock=lambda: self.now, report=self.tell, fail=self.fail)
        companions = [self.companion.run] if self.companion else []
        for job in (self._act, self._play, *self._listener.lanes(), *companions):
            self.supervise(job)
        for hint in self._hints:
            self.tell(hint)

    def supervise(self, job: Callable[[], Awaitable[None]]) -> None:
        """Run `job` until the call closes. If it dies, that is reported and it starts again."""

        async def run() -> None:
            while True:
                try:
                    return await job()
                except (Exception, asyncio.CancelledError) as error:
                    if task.cancelling():
                        raise
                    self.fail(
                        f"{job.__qualname__} failed, and was restarted: {error!r}", once=job.__qualname__
                    )
                await asyncio.sleep(RESTART_S)

        self._tasks.append(task := asyncio.create_task(run()))

    def hang_up(self) -> list[cmd.Command]:
        """Commit what the caller has said so far. What the agent has left to say plays out."""
        self._playout.position.acknowledged = False  # no more can come
        return self.tell(ev.CallEnded(self.now))

    async def stop_listening(self) -> None:
        """Hang up once every transcript is in, and wait until the host has stored the last words."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._listener.caught_up(), LAST_WORDS_S)
        self.hang_up()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._actions.join(), LAST_WORDS_S)

    async def aclose(self) -> None:
        self._controller = None
        self._decided.set()
        if self._timer:
            self._timer.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._journal.close()

    @property
    def now(self) -> float:
        return 0.0 if self._started_t is None else self._loop.time() - self._started_t

    def fail(self, message: str, *, once: str | None = None) -> None:
        """Report a problem that the call survives: only the first of those that share a `once`."""
        if once not in self._reported:
            self._actions.put_nowait(message)
        if once:
            self._reported.add(once)

    # The application

    def subscribe(self, callback: Subscriber) -> None:
        """Call `callback` with every record. It runs on the loop: keep it quick, or make it async."""
        self._journal.subscribers.append(callback)

    def set_preset(self, preset: ev.Preset) -> None:
        check_choice("preset", preset, ev.Preset)
        self.tell(ev.PresetChanged(self.now, preset))

    def limit_wait(self, least_s: float = 0.0, most_s: float | None = None) -> None:
        """Pass on the framework's own settings for the silence that ends a turn."""
        self.tell(ev.WaitLimited(self.now, least_s, most_s))

    def expect(self, expectation: ev.Expectation) -> None:
        check_choice("expectation", expectation, ev.Expectation)
        self.tell(ev.Expect(self.now, expectation))

    # The caller

    def hear(self, pcm: bytes, rate: int, channels: int = 1) -> None:
        """Take the caller's next audio, as 16-bit PCM."""
        if self._controller and self._controller.states.floor is not Floor.CLOSED and pcm:
            try:
                if rate not in SAMPLE_RATES:
                    raise ValueError(f"a sample rate of {rate} Hz is outside 8 to 192 kHz")
                samples = audio.from_pcm(pcm, channels)
                self._listener.hear(samples, rate)
                self._journal.hear(samples, rate)
            except ValueError as error:
                self.fail(f"skipping malformed audio frames: {error}", once="audio")

    def transcript(self, text: str, *, final: bool, language: str | None = None) -> None:
        if len(text) > LONGEST_TRANSCRIPT:
            self.fail(f"refused a transcript of {len(text)} characters; the limit is {LONGEST_TRANSCRIPT}")
        elif self._controller:
            over = self._playout.utterances[0].heard if self._playout.playing else None
            self._listener.read(text, final=final, language=language, over=over)

    def typed(self, text: str) -> None:
        """Take a turn's words that were keyed or written, not spoken."""
        self.tell(ev.Typed(self.now, text))

    @property
    def caller_has_floor(self) -> bool:
        return self._controller is not None and self._controller.states.floor is Floor.TAKEN

    def stt_ended_turn(self) -> None:
        self._listener.stt_ended_turn()

    def use(self, source: AcousticSource) -> None:
        """Take evidence that another part of the call, such as the STT, computes."""
        self._listener.judge.use(source)

    # The reply

    def writing(self, more: bool) -> None:
        """Say whether the LLM is at work. A reply lasts until it is not, and its audio has played."""
        self._playout.expect(more)
        self.speech_added()

    def add_utterance(self, *, interruptible: bool = True, remembered: bool = True) -> Utterance[Cue]:
        """Begin a stretch of speech. The host fills it, and calls `speech_added` each time."""
        return self._playout.add_utterance(interruptible=interruptible, remembered=remembered)

    def add_cue(self, cue: Cue) -> None:
        """Have `cue` come back as `Due`, once all the speech before it has been heard."""
        self._playout.add_cue(cue)

    def speech_added(self) -> None:
        self._wake.set()
        if utterances := self._playout.utterances:
            self._journal.stopwatch.reply_grew(self.now, has_audio=utterances[0].length > 0)
        if self._playout.expecting or any(utterance.interruptible for utterance in utterances):
            self._show_life()

    def open_with(self, samples: audio.Samples, rate: int) -> bool:
        """Play a sound with no words ahead of the reply, unless that already has audio."""
        self._wake.set()
        return self._playout.open_with(samples, rate)

    def cut(self) -> tuple[list[Heard], list[Cue]]:
        """Drop the reply now. Returns the words heard since the last were released, and the cues."""
        now, playout = self.now, self._playout
        unasked = playout.replying and not playout.held
        cut, heard, cues = playout.cut(now)
        for word in heard:
            self.tell(ev.WordHeard(now, word.text.strip()))
        if cut:
            self._journal.publish(cut)
        if unasked and not playout.playing:
            self.tell(ev.ReplyEnded(now))
        self._wake.set()
        return heard, cues

    def lose_candidate(self, generation: int) -> None:
        self.tell(ev.CandidateLost(self.now, generation))

    # The transport

    @property
    def playing(self) -> bool:
        return self._playout.playing

    @property
    def played_s(self) -> float:
        """How much of the utterance now playing has been heard."""
        return self._playout.position.heard(self.now) / self._playout.rate

    def written(self, mark: int) -> None:
        """The transport has only now got to a chunk's mark."""
        self._playout.position.written(mark, self.now)

    def acknowledge(self, mark: int) -> None:
        """The listener has played up to a chunk's mark. Mark 0 promises such reports."""
        self._playout.position.acknowledge(mark)

    def delay(self, seconds: float) -> None:
        """All that was sent plays this much later than the clock expected."""
        self._playout.position.delay(seconds)

    def rewind(self, unplayed_s: float) -> None:
        """Answers a `Recall`: the transport has dropped the last `unplayed_s` that it was sent."""
        self._playout.rewind(unplayed_s, self.now)

    # Tools

    async def may_run_tools(self) -> bool:
        """Wait until the turn is unlikely to be taken back. False if the reply was dropped meanwhile."""
        interruptions = self._interruptions
        while self._controller and interruptions == self._interruptions:
            self._listener.check_lag()
            if self._controller.settled:
                self.tell(ev.ToolsRequested(self.now))
                return interruptions == self._interruptions
            self._decided.clear()
            await self._decided.wait()
        return False

    def tool_started(
        self, call_id: str, name: str, *, background: bool = False, timeout_s: float = 0.0
    ) -> None:
        """`timeout_s` is any limit that the application has given the tool itself."""
        self.tell(ev.ToolStarted(self.now, call_id, name, background, timeout_s))

    def tool_finished(self, call_id: str, *, wants_reply: bool = False) -> bool:
        """Call once the result is stored. A `Respond` says when to answer it; True if that is at once."""
        commands = self.tell(ev.ToolFinished(self.now, call_id, wants_reply))
        return any(isinstance(command, cmd.Respond) for command in commands)

    # Inside the core

    def tell(self, event: ev.Event) -> list[cmd.Command]:
        """Give the controller an event, and act on what it decides. Not for hosts."""
        controller = self._controller
        if controller is None:
            if self._started_t is None:
                self._hints.append(event)
            return []
        commands = controller.handle(event)
        for command in commands:
            self._apply(command)
        self._decided.set()
        if self._timer:
            self._timer.cancel()
        if (deadline := controller.deadline) < math.inf:
            self._timer = self._loop.call_later(deadline - self.now, self._tick, deadline)
        for item in (event, *commands):
            self._journal.publish(item)
        return commands

    def _tick(self, deadline: float) -> None:
        self.tell(ev.Tick(max(self.now, deadline)))

    def _apply(self, command: cmd.Command) -> None:
        self._playout.follow(command)
        self._listener.follow(command)
        config = self.config
        self._interruptions += isinstance(command, cmd.Interrupt)
        match command:
            case cmd.Interrupt(reason="stalled"):
                self.fail(f"the LLM or TTS gave no speech for {config.reply_timeout_s:g} s")
            case cmd.Interrupt(reason="tool_limit"):
                limits = f"{config.tool_timeout_s:g} s or {config.max_tool_rounds} rounds"
                self.fail(f"gave up the tools of a reply at their limit of {limits}")
            case cmd.Interrupt(reason="unconfirmed"):
                self.fail("refused a tool, since the STT or the audio had not confirmed the caller's words")
            case cmd.Abandon(untranscribed_s=seconds) if seconds:
                self.fail(f"the STT returned nothing for {seconds:.1f} s of speech", once="stt")
        self._wake.set()
        self._actions.put_nowait(command)

    def _show_life(self) -> None:
        idle = self._controller is not None and self._controller.states.reply is Reply.IDLE
        if not self._playout.held and (idle or self.now > self._alive_t + SIGN_OF_LIFE_S):
            self._alive_t = self.now
            self.tell(ev.ReplyStarted(self.now))

    async def _act(self) -> None:
        while True:
            action = await self._actions.get()
            try:
                await (self._host.fail(action) if isinstance(action, str) else self._carry_out(action))
            except Exception as error:
                logger.exception("Carrying out %s failed", kind := type(action).__name__)
                self.fail(f"carrying out {kind} failed: {error!r}", once=kind)
            finally:
                if isinstance(action, cmd.Interrupt) and self._playout.held:
                    self.cut()
                self._actions.task_done()

    async def _carry_out(self, command: cmd.Command) -> None:
        if isinstance(command, cmd.Interrupt) and self._playout.playing:
            await asyncio.sleep(0)  # lets the fade-out be sent
            await asyncio.sleep(self._playout.silent_t - self.now)
        if isinstance(command, cmd.Commit) and command.reason != "call_ended" and self.companion:
            await self.companion.before_reply()
        await self._host.act(command)

    async def _play(self) -> None:
        playout = self._playout
        while True:
            self._wake.clear()
            try:
                for output in playout.advance(self.now):
                    await self._release(output)
            except Exception as error:
                self.fail(f"playout failed, and the reply was dropped: {error!r}")
                self.cut()
            self._listener.agent_is(replying=playout.replying, speaking=playout.playing)
            with suppress(TimeoutError):
                delay_s = playout.deadline - self.now
                async with asyncio.timeout(delay_s if delay_s < math.inf else None):
                    await self._wake.wait()

    async def _release(self, output: Output[Cue] | ev.AgentEvent) -> None:
        if isinstance(output, ev.AgentEvent):
            self.tell(output)
            return
        if isinstance(output, Heard):
            self.tell(ev.WordHeard(self.now, output.text.strip()))
        elif isinstance(output, Chunk):
            rate, ends_t = self._playout.rate, self._playout.position.dry_t
            self._listener.played(output.samples, rate, ends_t - len(output.samples) / rate)
            if output.utterance.heard and self._playout.silent_t > self.now:
                self._show_life()
        await self._host.play(output)
