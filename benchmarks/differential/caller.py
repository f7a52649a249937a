"""Acts out the caller's part of a script. It goes by what it hears, and by nothing inside the agent."""

import asyncio
from collections import deque
from pathlib import Path

from benchmarks.differential.observation import Said, Written
from benchmarks.differential.script import Phrase, Script, Turn
from benchmarks.differential.text import words
from benchmarks.differential.voices import render
from benchmarks.rig import Call, Part
from benchmarks.rig.room import FINAL_AFTER_S
from voicelight.audio import Samples

PATIENCE_S = 6.5  # of silence. Stock Pipecat may wait 5 s before it even asks the LLM.
LONGEST_WAIT_S = 12.0  # for an agent that keeps talking, but never gets to the end of its prompt
FORESIGHT_S = 0.6  # how early a listener can tell when a sentence will end
POLL_S = 0.05
KEY_S = 0.25


class ScriptedCaller:
    def __init__(self, corpus: Path, script: Script, call: Call) -> None:
        self.said: list[Said] = []
        self._corpus, self._script, self._call = corpus, script, call
        self._tool_s = 0.0  # the longer wait that the last turn may have earned

    async def talk(self) -> None:
        """Returns when the caller hangs up."""
        script, call, hang_up = self._script, self._call, self._script.hang_up
        for index, turn in enumerate(script.turns):
            await self._prompt(index, turn)
            call.llm.turn = index
            if hang_up and hang_up.during == "turn" and turn is script.turns[-1]:
                speaking = asyncio.create_task(self._take_turn(index, turn))
                await asyncio.sleep(hang_up.after_s)
                speaking.cancel()
                return
            await self._take_turn(index, turn)
            self._tool_s = max((tool.seconds for tool in turn.tools), default=0.0)
        if hang_up:
            await call.sleep_until(await self._hear(script.goodbye, "start") + hang_up.after_s)
        else:
            await call.sleep_until(max(await self._hear(script.goodbye, "end"), self.said[-1].due) + 0.6)

    async def _prompt(self, index: int, turn: Turn) -> None:
        """Listen until it is time for the turn."""
        call, aside = self._call, turn.aside
        if turn.protected:
            if index:
                await call.sleep_until(await self._hear(self._script.thanks, "end") + 0.3)
            call.llm.written.append(Written(call.now(), turn.prompt, protected=True))
            await call.agent.say(turn.prompt, interruptible=False)
        elif not index:
            await call.agent.greet()
        if turn.expectation:
            call.agent.expect(turn.expectation)
        edge_t = await self._hear(turn.prompt, (aside or turn).cue.edge)
        # A caller who has given up waiting has nothing to acknowledge.
        if aside and call.ear.first_sound(call.now() - 1):
            await call.sleep_until(edge_t + aside.cue.offset_s)
            if aside.kind == "phantom":
                call.stt.phantom(aside.phrase.text)
            else:
                await self._speak(index, (aside.phrase,), aside=True)
            if aside.cue.edge != turn.cue.edge:
                edge_t = await self._hear(turn.prompt, turn.cue.edge)
        await call.sleep_until(edge_t + turn.cue.offset_s)

    async def _hear(self, prompt: str, edge: str) -> float:
        """When the prompt starts or ends at the ear, or when the caller gives up on it."""
        call, wanted = self._call, words(prompt)
        began = max([call.now(), *(said.due for said in self.said[-1:])]) + self._tool_s
        since = call.now()
        while True:
            for moment in call.ear.moments(max(since, call.now() - 2 * POLL_S))[-1:]:
                sentence = words(" ".join(word.text for word in moment.sentence.words))
                left_s = moment.sentence.words[-1].end - moment.position
                if edge == "start" and sentence[:2] == wanted[: len(sentence[:2])]:
                    return moment.t - moment.position
                if edge == "end" and sentence[-2:] == wanted[-2:] and left_s < FORESIGHT_S:
                    return moment.t + left_s
            quiet_since = max([began, *call.ear.sound_times[-1:]])
            if call.now() > min(quiet_since + PATIENCE_S, began + LONGEST_WAIT_S):
                return call.now()
            await asyncio.sleep(POLL_S)

    async def _take_turn(self, index: int, turn: Turn) -> None:
        call, text = self._call, turn.phrases[0].text
        if turn.channel == "typed":
            self.said.append(Said(index, call.now(), call.now(), text, call.now() + 0.5))
            await call.agent.type(text)
        elif turn.channel == "keys":
            keys = text.split()[-1]
            end = call.now() + KEY_S * (len(keys) - 1)
            self.said.append(Said(index, call.now(), end, text, end))
            for i, key in enumerate(keys):
                await asyncio.sleep(KEY_S if i else 0)
                await call.agent.press(key)
        elif turn.overload_s:
            backlog = _Backlog(call, turn.overload_s)
            await self._speak(index, turn.phrases)
            backlog.clear_at = call.now() + turn.overload_s
        else:
            await self._speak(index, turn.phrases)

    async def _speak(self, index: int, phrases: tuple[Phrase, ...], *, aside: bool = False) -> None:
        script, call = self._script, self._call
        clip = render(self._corpus, phrases, script.level_db + script.turns[index].gain_db)
        parts = call.caller.start(clip)
        if parts[0].text:
            dues = self._transcribe(parts, phrases)
            self.said += [
                Said(index, p.start, p.end, p.text, t, aside) for p, t in zip(parts, dues, strict=True)
            ]
        await call.sleep_until(parts[-1].end)

    def _transcribe(self, parts: list[Part], phrases: tuple[Phrase, ...]) -> list[float]:
        if self._script.echo and self._script.echo.transcribed:
            # The room's STT has them already, and may join them all into one final.
            return [parts[-1].end + self._script.stt.final_s + FINAL_AFTER_S] * len(parts)
        return self._call.stt.hear(parts, [phrase.mishap for phrase in phrases])


class _Backlog:
    """An overloaded process: the audio waits in a queue, while the STT's results do not."""

    def __init__(self, call: Call, lag_s: float) -> None:
        self.clear_at = float("inf")
        self._call, self._lag_s = call, lag_s
        self._frames: deque[tuple[float, Samples]] = deque()
        self._send, call.caller.send = call.caller.send, self._hold

    async def _hold(self, frame: Samples) -> None:
        now = self._call.now()
        self._frames.append((now + self._lag_s, frame))
        while self._frames and now >= min(self._frames[0][0], self.clear_at):
            await self._send(self._frames.popleft()[1])
