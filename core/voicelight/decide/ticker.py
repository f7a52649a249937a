"""Turn state and barge-in as evidence for the controller. Both may be late, and are dropped when stale."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.conversation import Conversation
from voicelight.decide.memory import Memory
from voicelight.decide.questions import Answer, Question
from voicelight.decide.ready import BARGE_IN, TURN_STATE
from voicelight.evidence.runtime import logistic, logit
from voicelight.observe.eventlog import Record

TICK_S = 0.16
SOURCE = "turn_state"
# Set by judgement, since it must suit any decider: at most about 4 to 1 either way.
WEIGHT, MARGIN = 0.5, 0.05

Ask = Callable[[Mapping[str, Question], str], Awaitable[dict[str, Answer] | None]]


class Ticker:
    """Asks at most once a tick, and only if there is something new to ask about."""

    def __init__(
        self, conversation: Conversation[Any], questions: Sequence[Question], memory: Memory, ask: Ask
    ) -> None:
        self._conversation, self._questions, self._memory, self._ask = conversation, questions, memory, ask
        self._pause: cmd.Score | None = None
        self._evidence: ev.Evidence | None = None  # the other sources' latest
        self._verdict: tuple[cmd.Score, float] | None = None
        self._speech: ev.SpeechStarted | None = None
        self._words = self._asked_words = ""  # of the speech in progress
        conversation.subscribe(self._see)

    async def run(self) -> None:
        while True:
            due_t = self._conversation.now + TICK_S
            pause, speech = self._pause, self._speech
            if TURN_STATE in self._questions and pause and not (self._verdict and self._verdict[0] is pause):
                await self._judge_pause(pause)
            elif BARGE_IN in self._questions and speech and self._conversation.playing:
                await self._judge_overlap(speech)
            await asyncio.sleep(due_t - self._conversation.now)

    def _see(self, record: Record) -> None:
        match record:
            case cmd.Score() if record.text:
                self._pause = record
            case cmd.Commit() | cmd.Abandon():
                self._pause = None
            case ev.SpeechStarted():
                self._pause, self._speech, self._words, self._asked_words = None, record, "", ""
            case ev.SoundStopped():
                self._speech = None
            case ev.Transcript():
                self._words = record.text.strip()
            case ev.Evidence() if SOURCE not in record.sources:
                self._evidence = record
                asyncio.get_running_loop().call_soon(self._amend)

    async def _judge_pause(self, pause: cmd.Score) -> None:
        answers = await self._ask({SOURCE: TURN_STATE}, pause.text)
        p = answers[SOURCE].probabilities if answers else {}
        # Inside a turn, a lone "yeah" is a whole answer.
        self._verdict = pause, p["finished"] + p["backchannel"] if p else 0.5
        self._amend()

    def _amend(self) -> None:
        evidence, (pause, p) = self._evidence, self._verdict or (None, 0.5)
        if not (evidence and pause and pause is self._pause):
            return
        if (evidence.pause_t, evidence.text) == (pause.pause_t, pause.text):
            self._evidence = None
            p_end = logistic(logit(evidence.p_end) + WEIGHT * logit(p, MARGIN))
            sources = evidence.sources | {SOURCE: p}
            self._conversation.tell(replace(evidence, t=self._conversation.now, p_end=p_end, sources=sources))

    async def _judge_overlap(self, speech: ev.SpeechStarted) -> None:
        conversation, words = self._conversation, self._words
        if words in ("", self._asked_words) and self._memory.audio(conversation.now) is None:
            return
        self._asked_words = words
        answers = await self._ask({"barge_in": BARGE_IN}, words)
        if answers and self._speech is speech:
            conversation.tell(ev.BargeIn(conversation.now, answers["barge_in"].probabilities["yes"]))
