"""`VoiceLightSession`, which takes the place of `AgentSession`."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeVar

from livekit import rtc
from livekit.agents import (
    Agent,
    AgentSession,
    CloseEvent,
    UserInputTranscribedEvent,
    room_io,
)
from livekit.agents.voice.events import EventTypes

from livekit_voicelight import patches
from livekit_voicelight.decisions import DecisionEvent
from livekit_voicelight.edges import SpeechEdges
from livekit_voicelight.host import LiveKitHost, check_agent
from livekit_voicelight.options import TurnOptions, with_short_frames
from voicelight import Config
from voicelight.control.events import Expectation, Preset
from voicelight.conversation import Conversation, Record, load, speakable_stream
from voicelight.decide import Decider, Question
from voicelight.decide.live import Decision, LiveDecider

Userdata = TypeVar("Userdata")


class VoiceLightSession(AgentSession[Userdata]):
    """Turn-taking for one call.

    Args:
        config: VoiceLight's options.
        questions: Asked about every turn. The answers come as a "decision" event.
        decider: What answers them. By default the embedded model, or `config.server`.
        **options: As for `AgentSession`. VoiceLight replaces `vad`, and most of `turn_handling`.
    """

    def __init__(
        self,
        *,
        config: Config | None = None,
        questions: Mapping[str, Question] | None = None,
        decider: Decider | None = None,
        **options: Any,
    ) -> None:
        turns = TurnOptions.take(options)
        self._conversation: Conversation[None] = Conversation(turns.amend(config or Config()))
        if turns.least_s or turns.most_s is not None:
            self._conversation.limit_wait(turns.least_s, turns.most_s)
        self._ended: asyncio.Task[None] | None = None
        edges = SpeechEdges()
        # LiveKit allows one round more than this, and then asks for an answer without tools.
        defaults = {
            "aec_warmup_duration": None,
            "tts_text_transforms": [speakable_stream],  # LiveKit's own drop symbols that carry meaning
            "max_tool_steps": self._conversation.config.max_tool_rounds - 1,
        }
        options = {**defaults, **options, "vad": edges, "turn_handling": turns.for_livekit}
        super().__init__(**options)
        self._host = LiveKitHost(self, self._conversation, edges, self._announce)
        if questions:
            LiveDecider(self._conversation, questions, decider, self._deliver)

    def subscribe(self, callback: Callable[[Record], object]) -> None:
        """Call `callback` with every event and decision of the call."""
        self._conversation.subscribe(callback)

    def set_preset(self, preset: Preset) -> None:
        self._conversation.set_preset(preset)

    def expect(self, expectation: Expectation) -> None:
        """Say what the caller's next turn should be: "digits", "yes_no" or free "speech"."""
        self._conversation.expect(expectation)

    async def start(self, agent: Agent, **options: Any) -> Any:
        if self._ended:
            raise RuntimeError("a VoiceLightSession serves one call; make a new one")
        patches.check()
        check_agent(self, agent)
        await load(self._conversation.config)
        if room := options.get("room"):
            room.on("participant_disconnected", self._on_left)
            if not options.keys() & {"room_input_options", "room_output_options"}:
                options["room_options"] = with_short_frames(
                    options.get("room_options") or room_io.RoomOptions()
                )
        try:
            return await super().start(agent, **options)
        except BaseException:
            if self.agent_state == "initializing":
                await self._host.aclose()
            raise

    def update_agent(self, agent: Agent) -> None:
        check_agent(self, agent)
        super().update_agent(agent)

    async def aclose(self) -> None:
        await super().aclose()
        if self._ended:
            await self._ended

    def on(
        self,
        event: EventTypes | Literal["voicelight", "decision"],
        callback: Callable[..., Any] | None = None,
    ) -> Callable[..., Any]:
        """As for `AgentSession`. "voicelight" gives a `VoiceLightEvent` for each decision."""
        return super().on(event, callback)  # type: ignore[arg-type]

    def emit(self, event: EventTypes, arg: Any) -> None:
        if isinstance(arg, UserInputTranscribedEvent):
            return  # LiveKit is repeating what it was told; the STT's own results have been announced
        if self._host.see(arg):
            super().emit(event, arg)
        self._host.seen(arg)
        if isinstance(arg, CloseEvent):
            self._ended = asyncio.create_task(self._host.aclose())

    async def _deliver(self, decision: Decision) -> None:
        self._announce(DecisionEvent(text=decision.text, answers=decision.answers))

    def _announce(self, event: Any) -> None:
        super().emit(event.type, event)

    def _on_left(self, participant: rtc.RemoteParticipant) -> None:
        """What is said to an empty room is not heard."""
        with suppress(RuntimeError):  # the session has closed
            if self.room_io.linked_participant is participant:
                self.interrupt(force=True)
