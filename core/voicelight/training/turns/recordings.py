"""Recordings as a labelled corpus, with no manual work: what happened next is the label."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples, read, read_channels
from voicelight.evidence.voice.onset import HOP
from voicelight.training.augment import levels_db
from voicelight.training.jsonl import MANIFEST
from voicelight.training.turns.corpus import (
    Clip,
    Span,
    find_speech,
    joined,
    progress,
    read_corpus,
    split_of,
)

AUDIO = {".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".webm", ".sph"}
LONGEST_LAG = SAMPLE_RATE
SHORTEST_TURN_S, LONGEST_PAUSE_S = 1.0, 5.0
# A reader who stops for the first of these is within a sentence, and for the second has finished one.
PROSE_PAUSES_S = (0.3, 0.75)


class Leak(NamedTuple):
    """How one channel's speech turns up in the other."""

    lag: int
    gain_db: float


def recordings_in(folder: Path) -> list[Clip]:
    """A manifest gives speakers and splits. Without one, each subfolder or loose file is kept together."""
    if (folder / MANIFEST).exists():
        return read_corpus(folder.resolve())
    paths = [p for p in sorted(folder.rglob("[!.]*")) if p.suffix.lower() in AUDIO and p.is_file()]
    if not paths:
        raise ValueError(f"{folder} holds no audio files")
    groups = [path.relative_to(folder).parts[0] for path in paths]
    return [Clip(file=p.resolve(), speaker=g, split=split_of(g)) for p, g in zip(paths, groups, strict=True)]


def label_turns(folder: Path, *, prose: bool = False) -> Iterator[Clip]:
    """Each file is one whole turn, or with `prose` a passage read aloud."""
    for clip in progress(recordings_in(folder), "Finding pauses"):
        if speech := find_speech(read(clip.file)):
            clip = Clip(file=clip.file, split=clip.split, speaker=clip.speaker, speech=speech)
            if prose:
                lengths = [end - start for start, end in clip.pauses()[:-1]]
                clip.ends = [*np.interp(lengths, PROSE_PAUSES_S, (0, 1)).round(2).tolist(), None]
            yield clip


def label_calls(folder: Path, callers: Sequence[int]) -> Iterator[Clip]:
    """Each file is a call with one speaker a channel. `callers` are the channels to learn from."""
    for call in progress(recordings_in(folder), "Labelling calls"):
        channels = read_channels(call.file)
        if len(channels) != 2:
            raise ValueError(f"{call.file} has {len(channels)} channel(s), and a call needs two")
        if np.allclose(channels[0], channels[1], atol=1e-3):
            raise ValueError(f"{call.file} has the same sound in both channels, and a call needs one each")
        leaks = [find_leak(channels[side], channels[1 - side]) for side in (0, 1)]
        speech = [find_speech(without_leak(channels[s], channels[1 - s], leaks[s])) for s in (0, 1)]
        # A delay in the air or on the line adds to both lags, and an offset adds to one what it takes
        # from the other. A leak in one direction cannot tell them apart.
        late_s = (leaks[0].lag - leaks[1].lag) / 2 / SAMPLE_RATE if leaks[0] and leaks[1] else 0
        for side in callers:
            shift_s = -late_s if side else late_s
            other = [(start + shift_s, end + shift_s) for start, end in speech[1 - side]]
            clip = Clip(file=call.file, split=call.split, speaker=call.speaker, speech=speech[side])
            clip.channel, clip.agent = side, joined(other, 0.5)
            label_conversation(clip)
            yield clip


def find_leak(own: Samples, other: Samples) -> Leak | None:
    """From the other's speech that has a fainter copy in this channel."""
    found, spans = [], find_speech(other)
    padded = np.pad(own, LONGEST_LAG)
    for start_s, end_s in sorted(spans, key=lambda span: span[0] - span[1])[:40]:
        start = int(start_s * SAMPLE_RATE)
        said = other[start : int(min(end_s, start_s + 2) * SAMPLE_RATE)]
        around = padded[start : start + len(said) + 2 * LONGEST_LAG]
        cross = np.fft.rfft(around, 1 << 17) * np.fft.rfft(said, 1 << 17).conj()
        match = np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-9) ** 0.8))[: 2 * LONGEST_LAG]
        at = int(match.argmax())
        gain_db = 10 * np.log10((around[at : at + len(said)].var() + 1e-12) / (said.var() + 1e-12))
        if match[at] > 15 * match.std() and gain_db < -3:
            found.append((at - LONGEST_LAG, gain_db))
    if len(found) < 2:
        return None
    lag, gain_db = np.median(found, axis=0)
    return Leak(int(lag), float(gain_db))


def without_leak(own: Samples, other: Samples, leak: Leak | None) -> Samples:
    """Silence the moments that the other speaker's leak, or the room's noise, explains."""
    if leak is None:
        return own
    expected_db = levels_db(np.roll(other, leak.lag)) + leak.gain_db
    with_tail_db = np.max([np.roll(expected_db, hops) - abs(hops) for hops in range(-1, 8)], axis=0)
    own_db = levels_db(own)
    louder = own_db > np.maximum(with_tail_db, np.percentile(own_db, 15)) + 6
    # A word's faint start and end are kept with it.
    kept = np.repeat(np.any([np.roll(louder, hops) for hops in range(-3, 8)], axis=0), HOP)
    return np.asarray(own[: len(kept)] * kept)


def label_conversation(clip: Clip) -> None:
    """Fill in `overlaps` and `ends` from who spoke when. What is unclear stays unlabelled."""
    clip.overlaps, clip.ends = [], []
    for start, end in joined(clip.speech, 0.3):
        if kind := _overlap(start, end, clip.agent):
            clip.overlaps.append((start, end, kind))
    for start, end in clip.pauses():
        listening = any(a <= start <= b for a, b, kind in clip.overlaps if kind == "backchannel")
        clip.ends.append(None if listening else _ending(start, end, clip.agent))


def _overlap(start: float, end: float, agent: list[Span]) -> Literal["backchannel", "interruption"] | None:
    # Starting just before the other finishes is only a prompt reply.
    for other_start, other_end in agent:
        if other_start + 0.3 < start < other_end - 0.3:
            if end - start < SHORTEST_TURN_S and other_end > end + SHORTEST_TURN_S:
                return "backchannel"
            if end > other_end + 0.3 or other_end - start < SHORTEST_TURN_S:
                return "interruption"
    return None


def _ending(start: float, end: float, agent: list[Span]) -> float | None:
    heard = [(a, b) for a, b in agent if b > start + 0.1 and a < min(end, start + LONGEST_PAUSE_S)]
    if not heard:
        return 0.0 if end - start <= LONGEST_PAUSE_S else None
    reply_start, reply_end = heard[0]
    if reply_start < start - 0.5:
        return None
    if min(reply_end, end) - reply_start >= SHORTEST_TURN_S:
        return 1.0
    # A short sound is a backchannel if the caller carries straight on; else it may be an answer.
    return 0.0 if end - start < SHORTEST_TURN_S and reply_end - reply_start < SHORTEST_TURN_S else None
