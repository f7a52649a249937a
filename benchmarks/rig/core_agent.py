"""The rig's agent with no framework: the least that a host of `Conversation` has to do."""

import asyncio
import re
from contextlib import aclosing

from benchmarks.rig.call import Call
from benchmarks.rig.services import Message, ToolCall
from benchmarks.rig.voices import RATE
from voicelight import Config
from voicelight.audio import Samples, to_pcm
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.conversation import Action, Conversation
from voicelight.evidence.listener import load
from voicelight.playout import Chunk, Finished, Heard, Output, Playout, speakable


class _Reply:
    """An LLM run and its speech, which stay private until someone reads `items`."""

    def __init__(self, call: Call, source: list[Message] | str) -> None:
        self.items: asyncio.Queue = asyncio.Queue()
        self.task = asyncio.create_task(self._make(call, source))

    async def _make(self, call: Call, source: list[Message] | str) -> None:
        text = source if isinstance(source, str) else ""
        if not text:
            async with aclosing(call.llm.generate(source)) as output:
                async for item in output:
                    if isinstance(item, ToolCall):
                        self.items.put_nowait(item)
                    else:
                        text += item
        for sentence in filter(None, re.split(r"(?<=[.!?])\s+", text)):
            self.items.put_nowait(sentence)
            async for batch in call.tts.speak(speakable(sentence)):
                self.items.put_nowait(batch)
            self.items.put_nowait(...)
        self.items.put_nowait(None)


class CoreAgent:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.conversation: Conversation[None] = Conversation(Config(**call.setup.config))
        self.conversation.subscribe(call.record)
        self._messages: list[Message] = []
        self._heard = ""
        self._candidate: tuple[int, _Reply] | None = None
        self._speaking: list[asyncio.Task] = []
        self._tasks: list[asyncio.Task] = []
        self._caller_speaking = self._caller_has_floor = self._result_waits = False

    async def start(self) -> None:
        config = self.conversation.config
        await load(config)
        prepares = "speech" if config.speculation == "always" else "nothing"
        self.conversation.start(self, Playout(RATE), prepares=prepares)
        self._tasks.append(asyncio.create_task(self._read_transcripts()))

    async def stop(self) -> None:
        self._withdraw()
        for task in (*self._tasks, *self._speaking):
            task.cancel()
        await self.conversation.aclose()

    async def hear(self, samples: Samples) -> None:
        self.conversation.hear(to_pcm(samples), self.call.setup.rate)

    async def greet(self) -> None:
        self._answer()

    async def say(self, text: str, *, interruptible: bool = True) -> None:
        self._speak(_Reply(self.call, text), interruptible=interruptible)

    async def add_instruction(self, text: str) -> None:
        self._messages.append(Message("system", text))
        if self._candidate:
            self.conversation.tell(ev.CandidateLost(self.conversation.now, self._candidate[0]))

    def expect(self, expectation: str) -> None:
        self.conversation.expect(expectation)

    def history(self) -> list[Message]:
        return list(self._messages)

    async def fail(self, message: str) -> None:
        self.call.errors.append(message)

    async def play(self, output: Output[None]) -> None:
        match output:
            case Chunk(samples):
                self.call.ear.play(samples)
            case Heard(text, remembered=True):
                self._heard += text
            case Finished():
                self._store_heard()

    async def act(self, action: Action) -> None:
        match action:
            case ev.SpeechStarted():
                self._caller_speaking = True
            case ev.SoundStopped() if self._caller_speaking:
                self._caller_speaking = False
                if not self.call.setup.stt.streaming:
                    self._tasks.append(asyncio.create_task(self._transcribe_segment()))
            case cmd.StartTurn() | cmd.Abandon():
                self._caller_has_floor = isinstance(action, cmd.StartTurn)
                if not self._caller_has_floor and self._result_waits:
                    self._answer()
            case cmd.Commit(text=text, promotes=promotes):
                self._caller_has_floor = False
                self._messages.append(Message("user", text))
                if self._candidate and self._candidate[0] == promotes:
                    (_, reply), self._candidate = self._candidate, None
                    self._answer(reply)
                else:
                    self._answer()
            case cmd.Interrupt():
                for task in self._speaking:
                    task.cancel()
                self._speaking.clear()
                self.call.tts.interrupted()
                heard, _ = self.conversation.cut()
                self._heard += "".join(word.text for word in heard if word.remembered)
                self._store_heard()
            case cmd.TakeBack():
                self._messages.pop(max(i for i, m in enumerate(self._messages) if m.role == "user"))
            case cmd.Speculate(generation=generation, text=text):
                self._candidate = generation, _Reply(self.call, [*self._messages, Message("user", text)])
            case cmd.Withdraw():
                self._withdraw()
            case cmd.Bridge(text=text):
                self._speak(_Reply(self.call, text), remembered=False)

    def _withdraw(self) -> None:
        if self._candidate:
            self._candidate[1].task.cancel()
            self._candidate = None

    def _store_heard(self) -> None:
        if self._heard:
            self._messages.append(Message("assistant", self._heard.strip()))
            self._heard = ""

    async def _read_transcripts(self) -> None:
        while True:
            text, final = await self.call.stt.results.get()
            self.conversation.transcript(text, final=final)

    async def _transcribe_segment(self) -> None:
        if text := await self.call.stt.segment():
            self.conversation.transcript(text, final=True)

    async def _run_tool(self, tool: ToolCall) -> None:
        conversation = self.conversation
        self._messages.append(Message("tool", await self.call.llm.run_tool(tool.name)))
        conversation.tell(ev.ToolFinished(conversation.now, tool.id))
        conversation.playout.wrap_up()
        self._result_waits = self._caller_has_floor
        if not self._result_waits:
            self._answer()

    def _answer(self, reply: _Reply | None = None) -> None:
        self._result_waits = False
        self.conversation.reply_started()
        self._speak(reply or _Reply(self.call, self.history()), generated=True)

    def _speak(self, reply: _Reply, *, generated: bool = False, **kind: bool) -> None:
        tasks = [reply.task, asyncio.create_task(self._release(reply, generated, kind))]
        (self._speaking if kind.get("interruptible", True) else self._tasks).extend(tasks)

    async def _release(self, reply: _Reply, generated: bool, kind: dict[str, bool]) -> None:
        conversation, utterance = self.conversation, None
        while (item := await reply.items.get()) is not None:
            if isinstance(item, ToolCall):
                if not await conversation.may_run_tools():
                    return
                conversation.tell(ev.ToolStarted(conversation.now, item.id, item.name))
                self._tasks.append(asyncio.create_task(self._run_tool(item)))
                continue
            utterance = utterance or conversation.playout.add_utterance(**kind)
            if isinstance(item, str):
                began_s = utterance.length / RATE
                utterance.add_text(item)
            elif item is ...:
                utterance.end_text()
            else:
                samples, words = item
                utterance.add_audio(samples, RATE)
                for word in words:
                    utterance.say(word.text, began_s + word.start)
            conversation.speech_added()
        if utterance:
            utterance.close()
        conversation.speech_added()
        if generated:
            conversation.reply_generated()
