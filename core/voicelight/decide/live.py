"""Decisions during a call. Both plugins use this, and add only the way that answers are announced.

- The readout starts with the speculative candidate, or else at the commit.
- Only a committed turn's answers are delivered, in the order of the turns. A turn that is taken back
  before then has none.
- The reply waits for them no longer than `Config.answers_wait_s`.
- An error is reported, and the call goes on.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.conversation import Conversation
from voicelight.decide import ready
from voicelight.decide.decider import Decider, check_questions
from voicelight.decide.memory import Memory
from voicelight.decide.questions import Answer, Question
from voicelight.decide.remote import RemoteDecider
from voicelight.decide.ticker import Ticker
from voicelight.observe.eventlog import Record

OPENER_AFTER_S = 0.2  # a reply that has audio by then needs no opener
MOST_WAITING = 4  # turns; beyond this, a slow decider loses the oldest

_THREADS = ThreadPoolExecutor(thread_name_prefix="voicelight-decide")

Answers = dict[str, Answer]


@dataclass(frozen=True, slots=True)
class Decision:
    """The answers about one committed turn."""

    text: str
    answers: Answers


@dataclass(slots=True, eq=False)
class _Turn:
    commit: cmd.Commit
    readout: asyncio.Future[Answers | None]
    over: asyncio.Event = field(default_factory=asyncio.Event)
    taken_back: bool = False

    def drop(self) -> None:
        self.taken_back = True
        self.readout.cancel()
        self.over.set()


class LiveDecider:
    """Joins a conversation that has not started. `deliver` is awaited with each turn's decision."""

    def __init__(
        self,
        conversation: Conversation[Any],
        questions: Mapping[str, Question],
        decider: Decider | None,
        deliver: Callable[[Decision], Awaitable[None]],
    ) -> None:
        check_questions(questions)
        server = conversation.config.server
        self._conversation, self._deliver = conversation, deliver
        self._decider = decider or (RemoteDecider(server) if server else Decider())
        ticked = [q for q in (ready.TURN_STATE, ready.BARGE_IN) if q in questions.values()]
        self._questions = {name: q for name, q in questions.items() if q not in ticked}
        self._memory = Memory()
        self._ticker = Ticker(conversation, ticked, self._memory, self._ask) if ticked else None
        self._candidate: tuple[int, asyncio.Future[Answers | None]] | None = None
        self._turns: asyncio.Queue[_Turn] = asyncio.Queue()
        self._latest: _Turn | None = None
        self._unanswered: _Turn | None = None  # the latest turn, until either side speaks again
        self._last_opener: object = None
        conversation.companion = self
        conversation.subscribe(self._see)

    async def run(self) -> None:
        await self._open()
        async with asyncio.TaskGroup() as tasks:
            if self._ticker:
                tasks.create_task(self._ticker.run())
            while turn := await self._turns.get():
                await asyncio.wait([turn.readout])
                if not turn.taken_back and (answers := turn.readout.result()):
                    tasks.create_task(self._play_opener(turn, answers))
                    try:
                        await self._deliver(Decision(turn.commit.text, answers))
                    except Exception as error:
                        self._conversation.fail(f"a handler of answers raised {error!r}", once="answers")
                turn.over.set()

    async def before_reply(self) -> None:
        if self._latest and (wait_s := self._conversation.config.answers_wait_s):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._latest.over.wait(), wait_s)

    async def _open(self) -> None:
        if isinstance(self._decider, RemoteDecider):
            return  # loading it would open the local model, which only stands in
        if engine := await self._in_thread(self._decider.load):
            self._memory.whole_call = engine.shares_prefix
            if engine.hears:
                self._conversation.use(self._memory)

    def _see(self, record: Record) -> None:
        self._memory.see(record)
        match record:
            case cmd.Speculate() if self._questions:
                self._candidate = record.generation, self._ask(self._questions, record.text)
            case cmd.Withdraw() if self._candidate:
                self._candidate[1].cancel()
                self._candidate = None
            case cmd.Commit():
                if self._questions and record.reason != "call_ended":
                    self._commit(record)
                self._memory.add_turn(record.text)
            case cmd.TakeBack() if self._latest:
                self._latest.drop()
        if isinstance(record, cmd.StartTurn | cmd.Interrupt | ev.PlaybackStarted | ev.ReplyEnded):
            self._unanswered = None

    def _commit(self, commit: cmd.Commit) -> None:
        generation, readout = self._candidate or (None, None)
        if readout is None or generation != commit.promotes:
            readout = self._ask(self._questions, commit.text)
        self._candidate = None
        self._latest = self._unanswered = _Turn(commit, readout)
        if self._turns.qsize() >= MOST_WAITING:
            self._turns.get_nowait().drop()
            self._conversation.fail("the decider cannot keep up, so turns go without answers", once="slow")
        self._turns.put_nowait(self._latest)

    def _ask(self, questions: Mapping[str, Question], text: str) -> asyncio.Future[Answers | None]:
        memory = self._memory
        samples, context = memory.audio(self._conversation.now), memory.context(text)
        job = partial(self._decider.decide, questions, text=text, audio=samples, context=context)
        return asyncio.create_task(self._in_thread(job))

    async def _in_thread(self, job: Callable[[], Any]) -> Any:
        try:
            return await asyncio.get_running_loop().run_in_executor(_THREADS, job)
        except ImportError as error:
            self._conversation.fail(f"questions need VoiceLight's decide extra: {error}", once="decide")
        except Exception as error:
            self._conversation.fail(f"the decider gave no answers: {error}", once=f"decide {type(error)}")
        return None

    async def _play_opener(self, turn: _Turn, answers: Answers) -> None:
        for name, question in self._questions.items():
            value = str(answers[name].value)
            if isinstance(question, ready.Openers) and value in question.sounds:
                await asyncio.sleep(turn.commit.t + OPENER_AFTER_S - self._conversation.now)
                # The same recording twice running gives the trick away.
                repeated, self._last_opener = value == self._last_opener, None
                wanted = self._unanswered is turn and not repeated
                if wanted and self._conversation.open_with(question.sounds[value], ready.OPENER_RATE):
                    self._last_opener = value
