"""Runs a recording of a caller through the evidence and the controller, faster than real time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.config import Config
from voicelight.control.controller import Controller
from voicelight.evidence.ending.judge import Judge
from voicelight.evidence.voice.detector import VoiceDetector

FRAME = SAMPLE_RATE // 50
RUN_OUT_S = 10.0  # silence after the recording, at most, for the last turn to end in
UNTRANSCRIBED = "(speech)"

_FOR_HOSTS = cmd.Speculate | cmd.Withdraw | cmd.SpeechEdge | cmd.Confirm

Recogniser = Callable[[Samples], str]


def run(
    samples: Samples,
    config: Config,
    transcripts: Iterable[ev.Transcript] | None = None,
    recognise: Recogniser | None = None,
) -> Iterator[ev.Event | cmd.Command]:
    """Yield every event and command. No agent answers, so each commit stands.

    Words come from `transcripts`, else from `recognise` at each pause. With neither, speech is
    written as `UNTRANSCRIBED` and judged by its sound alone.
    """
    # With its reply prepared, a controller commits when the reply may be heard, and no sooner.
    controller, detector = Controller(config, prepares="speech"), VoiceDetector()
    judge = Judge(config)
    pending = deque(sorted(transcripts or (), key=lambda transcript: transcript.t))

    def tell(event: ev.Event) -> Iterator[ev.Event | cmd.Command]:
        commands = [c for c in controller.handle(event) if not isinstance(c, _FOR_HOSTS)]
        if not isinstance(event, ev.Tick | ev.ReplyEnded | ev.Murmur):
            yield event
        yield from commands
        for command in commands:
            if isinstance(command, cmd.StartTurn):
                judge.start_turn()
            elif isinstance(command, cmd.Score):
                known = replace(command, text=command.text.replace(UNTRANSCRIBED, "").strip())
                yield from tell(replace(judge.score(known), text=command.text))
            elif isinstance(command, cmd.Commit):
                yield from tell(ev.ReplyEnded(command.t))

    def until(t: float) -> Iterator[ev.Event | cmd.Command]:
        while min(controller.deadline, pending[0].t if pending else np.inf) <= t:
            due = pending and pending[0].t <= controller.deadline
            yield from tell(pending.popleft() if due else ev.Tick(controller.deadline))

    speech_t: float | None = None
    for start in range(0, len(samples) + round(RUN_OUT_S * SAMPLE_RATE), FRAME):
        if start >= len(samples) and speech_t is None and not pending and controller.deadline == np.inf:
            break
        frame = samples[start : start + FRAME]
        frame = np.pad(frame, (0, FRAME - len(frame))) if len(frame) < FRAME else frame
        judge.hear(frame, agent_speaking=False)
        for event in detector.push(frame):
            yield from until(event.t)
            yield from tell(event)
            if isinstance(event, ev.SpeechStarted):
                speech_t = event.t - event.ago_s
            elif isinstance(event, ev.SoundStopped) and speech_t is not None:
                if transcripts is None:
                    spoken = samples[max(0, round((speech_t - 0.3) * SAMPLE_RATE)) : start + FRAME]
                    yield from tell(ev.Transcript(event.t, recognise(spoken) if recognise else UNTRANSCRIBED))
                speech_t = None
        yield from until((start + FRAME) / SAMPLE_RATE)
    while pending:
        yield from until(pending[0].t + RUN_OUT_S)
