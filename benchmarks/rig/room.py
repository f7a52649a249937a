"""A caller on a loudspeaker: the agent's voice comes back through their room, and the STT transcribes it."""

import random
from dataclasses import dataclass, field

import numpy as np

from benchmarks.rig import voices
from benchmarks.rig.call import Call
from benchmarks.rig.caller import FRAME_S, Caller, Part
from benchmarks.rig.services import bare
from voicelight.audio import SAMPLE_RATE, Resampler, Samples, resample

BLOCK_S = 0.08  # the shortest delay
FINAL_AFTER_S = 0.2  # the silence that makes the STT finish an utterance
MISHEARINGS = ["the", "and", "you", "oh", "that", "well", "no", "what", "thank", "so"]


def made_up_response(seconds: float = 0.5) -> Samples:
    """A direct path, and as much again in reverberation that falls by 60 dB in `seconds`."""
    size = round(seconds * SAMPLE_RATE)
    tail = np.random.default_rng(0).standard_normal(size) * np.logspace(0, -3, size)
    return np.concatenate([[1], tail / np.linalg.norm(tail)]).astype(np.float32)


@dataclass(frozen=True)
class Room:
    delay_s: float
    db: float = -20  # of the echo, against the agent's voice
    response: Samples = field(default_factory=made_up_response)  # at 16 kHz
    from_s: float = 0.0  # when the loudspeaker is turned on
    transcribed: bool = True
    misheard: float = 0.0  # the share of the echo's words that the STT gets wrong
    sound_only: bool = False  # leaves all transcribing, also of the caller, to the script

    def around(self, call: Call) -> Call:
        call.caller = _CallerInRoom(call, self)
        return call


class _CallerInRoom(Caller):
    """The STT writes both voices into one utterance. It hears no echo that is ducked or talked over."""

    def __init__(self, call: Call, room: Room) -> None:
        super().__init__(call.now, call.setup.rate, self._note)
        self._call, self._room = call, room
        response = resample(np.pad(room.response, (16, 0)), SAMPLE_RATE, self.rate)
        self._size = 1 << (len(response) + self.rate).bit_length()
        self._filter = np.fft.rfft(response, self._size)
        # A room is louder at some pitches than at others, so its gain is set for this voice.
        voice = resample(
            voices.synthesise("Certainly, I can help with that.").samples, voices.RATE, self.rate
        )
        power = np.abs(np.fft.rfft(voice, self._size)) ** 2
        self._filter *= 10 ** (room.db / 20) / np.sqrt(np.average(np.abs(self._filter) ** 2, weights=power))
        self._resampler = Resampler(self.rate)
        self._blocks, self._at = 0, round(room.delay_s * self.rate)
        self._rng = random.Random(room.delay_s)
        self._echoed: set[tuple[int, voices.Word]] = set()
        self._words: list[Part] = []  # that the STT has yet to finish, in order
        self._shown = 0

    def _mix(self, position: int, size: int) -> Samples:
        if self._now() >= (self._blocks + 1) * BLOCK_S:
            self._reflect(self._blocks * BLOCK_S, (self._blocks + 1) * BLOCK_S)
            self._blocks += 1
        if not self._room.sound_only:
            self._transcribe_so_far()
        return super()._mix(position, size)

    def _reflect(self, start: float, end: float) -> None:
        on = start >= self._room.from_s
        played = self._resampler.push(self._call.ear.audio(start, end) * on, voices.RATE)
        at, self._at = self._at, self._at + len(played)
        if not played.any():
            return
        self._playing.append((at, np.fft.irfft(np.fft.rfft(played, self._size) * self._filter)))
        if self._room.transcribed and not self._room.sound_only:
            self._note_echo(start - 2 * FRAME_S, end)

    def _note_echo(self, start: float, end: float) -> None:
        for moment in self._call.ear.moments(start, end):
            for word in moment.sentence.words:
                key = id(moment.sentence), word
                if word.start <= moment.position < word.end and key not in self._echoed:
                    self._echoed.add(key)
                    t = moment.t + self._room.delay_s
                    if moment.gain_db > -6 and not any(p.start - 0.2 < t < p.end for p in self.parts):
                        wrong = self._rng.random() < self._room.misheard
                        text = self._rng.choice(MISHEARINGS) if wrong else word.text
                        self._add(Part(t, t + word.end - moment.position, text))

    def _note(self, part: Part) -> None:
        words = part.text.split()
        edges = np.linspace(part.start, part.end, len(words) + 1).tolist()
        for word, start, end in zip(words, edges, edges[1:], strict=False):
            self._add(Part(start, end, word))

    def _add(self, word: Part) -> None:
        self._words = sorted([*self._words, word], key=lambda part: part.start)

    def _transcribe_so_far(self) -> None:
        stt = self._call.stt
        t = self._now() - stt.profile.final_s
        done = [word for word in self._words if word.end <= t]
        if len(done) > self._shown:
            rest = [word for word in self._words if word.end > t]
            final = not rest or rest[0].start > done[-1].end + FINAL_AFTER_S
            text = " ".join(word.text for word in done)
            stt.send(text if final else bare(text), final=final)
            self._words, self._shown = (rest, 0) if final else (self._words, len(done))
