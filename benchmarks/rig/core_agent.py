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
from voicelight.conversation import Chunk, Conversation, Due, Finished, Heard, Line, Output, load, speakable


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
        self.conversation: Conversation[asyncio.Event] = Conversation(Config(**call.setup.config))
        self.conversation.subscribe(call.record)
        self._messages: list[Message] = []
        self._heard = ""
        self._candidate: tuple[int, _Reply] | None = None
        self._speaking: list[asyncio.Task] = []
        self._tasks: list[asyncio.Task] = []

    async def start(self) -> None:
        config = self.conversation.config
        await load(config)
        prepares = "speech" if config.speculation == "always" else "nothing"
        self.conversation.start(self, Line(RATE), prepares=prepares)
        self.conversation.supervise(self._read_transcripts)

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
            self.conversation.lose_candidate(self._candidate[0])

    def expect(self, expectation: str) -> None:
        self.conversation.expect(expectation)

    def history(self) -> list[Message]:
        return list(self._messages)

    async def fail(self, message: str) -> None:
        self.call.errors.append(message)

    async def play(self, output: Output[asyncio.Event]) -> None:
        match output:
            case Chunk(samples):
                self.call.ear.play(samples)
            case Heard(text, remembered=True):
                self._heard += text
            case Due(spoken):
                spoken.set()
            case Finished():
                self._store_heard()

    async def act(self, command: cmd.Command) -> None:
        match command:
            case cmd.SpeechEdge(speaking=False) if not self.call.setup.stt.streaming:
                self._tasks.append(asyncio.create_task(self._transcribe_segment()))
            case cmd.Respond():
                self._answer()
            case cmd.Commit(text=text, promotes=promotes):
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
                heard, cues = self.conversation.cut()
                self._heard += "".join(word.text for word in heard if word.remembered)
                self._store_heard()
                for spoken in cues:
                    spoken.set()
            case cmd.TakeBack():
                self._messages.pop(max(i for i, m in enumerate(self._messages) if m.role == "user"))
            case cmd.Speculate(generation=generation, text=text):
                self._candidate = generation, _Reply(self.call, [*self._messages, Message("user", text)])
            case cmd.Withdraw():
                self._withdraw()
            case cmd.Bridge(text=text):
                self._speak(_Reply(self.call, text), remembered=False)
            case cmd.Apology(text=text):
                self._speak(_Reply(self.call, text))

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
            self.conversation.transcript(text, final=final, language=self.call.setup.stt.language)

    async def _transcribe_segment(self) -> None:
        if text := await self.call.stt.segment():
            self.conversation.transcript(text, final=True)

    async def _run_tool(self, tool: ToolCall, spoken: asyncio.Event) -> None:
        result = await self.call.llm.run_tool(tool.name)
        await spoken.wait()  # history is in the order in which things were said
        self._messages.append(Message("tool", result))
        self.conversation.tool_finished(tool.id, wants_reply=True)

    def _answer(self, reply: _Reply | None = None) -> None:
        self.conversation.writing(True)
        self._speak(reply or _Reply(self.call, self.history()), generated=True)

    def _speak(self, reply: _Reply, *, generated: bool = False, **kind: bool) -> None:
        tasks = [reply.task, asyncio.create_task(self._release(reply, generated, kind))]
        (self._speaking if kind.get("interruptible", True) else self._tasks).extend(tasks)

    async def _release(self, reply: _Reply, generated: bool, kind: dict[str, bool]) -> None:
        spoken = asyncio.Event()
        try:
            await self._fill(reply, spoken, kind)
        finally:
            self.conversation.add_cue(spoken)
            self.conversation.speech_added()
        if generated:
            self.conversation.writing(False)

    async def _fill(self, reply: _Reply, spoken: asyncio.Event, kind: dict[str, bool]) -> None:
        conversation, utterance = self.conversation, None
        while (item := await reply.items.get()) is not None:
            if isinstance(item, ToolCall):
                if not await conversation.may_run_tools():
                    return
                conversation.tool_started(item.id, item.name)
                self._tasks.append(asyncio.create_task(self._run_tool(item, spoken)))
                continue
            utterance = utterance or conversation.add_utterance(**kind)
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
