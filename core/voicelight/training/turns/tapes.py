"""A corpus as one long call, heard by the frozen encoder once, with a target for each frame.

In a corpus of single turns, much besides the voice tells an end from a hold: the clip stops, a mouse
clicks, the noise changes, few clips hold at all. So every kind of pause is refilled alike with the
clip's own room noise, more holds are cut into running speech, and each class counts the same.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from voicelight.audio import SAMPLE_RATE, Samples
from voicelight.evidence.adapter import ACTIVITY_S, HEADS
from voicelight.evidence.encoder import FRAME, StreamingEncoder
from voicelight.evidence.voice.onset import HOP_S
from voicelight.training.augment import Channel, at_speed, levels_db, room_noise
from voicelight.training.turns.corpus import MIN_PAUSE_S, Clip, Span, progress
from voicelight.training.turns.pauses import spliced

FRAME_S = FRAME / SAMPLE_RATE
LONGEST_EXCERPT_S = 45
TEACHERS_SHARE = 0.4
# A hold that was made by cutting is easier than a real one.
MADE_WEIGHT = 0.25


@dataclass
class Tape:
    features: NDArray[np.float16]  # [frames, taps, width]
    speaking: Samples
    targets: Samples  # [frames, HEADS], NaN where unknown.
    silence_s: Samples  # How long the pause has lasted.
    made: NDArray[np.bool_]  # The pause was too short to count, or not there at all, until it was refilled.

    def end_weights(self) -> Samples:
        """Most on the moment that a call asks at, and as much on holds as on ends."""
        ends = self.targets[:, 0]
        weights = (
            ~np.isnan(ends) * np.where(self.silence_s < 0.44, 1, 0.25) * np.where(self.made, MADE_WEIGHT, 1)
        )
        ends = np.nan_to_num(ends)
        share = np.clip(weights @ ends / max(weights.sum(), 1), 0.15, 0.85)
        weights *= ends / share + (1 - ends) / (1 - share)
        return np.asarray(weights / max(weights.mean(), 1e-6), np.float32)


def record(
    clips: list[Clip], encoder: StreamingEncoder[Any], channel: Channel | None, seconds: float, path: Path
) -> Tape:
    """With a channel, this many seconds of clips drawn at random and altered. Without, each clip once."""
    index, stored = path.with_name(f"{path.name}.npz"), path.with_name(f"{path.name}.f16")
    if not index.exists():
        rng, state, parts = np.random.default_rng(0), encoder.start(), []
        with stored.open("wb") as file:
            for clip in progress(_drawn(clips, seconds, rng) if channel else clips, f"Encoding {path.name}"):
                audio, clip, made = _take(clip, channel, rng)
                audio = audio[: len(audio) // encoder.chunk * encoder.chunk]
                state = state if channel and rng.random() < 0.7 else encoder.start()
                features, [state] = encoder.step(audio[None], [state])
                features.astype(np.float16).tofile(file)
                parts.append(_labels(clip, made, features.shape[1], rng))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        np.savez(partial := path.with_name("partial.npz"), np.array(features.shape[2:]), *columns)
        partial.replace(index)
    with np.load(index, allow_pickle=False) as arrays:
        shape, *columns = arrays.values()
    return Tape(np.memmap(stored, np.float16, "r").reshape(-1, *shape), *columns)


def real_holds(clip: Clip) -> int:
    pauses = zip(clip.pauses(), clip.ends, strict=True)
    return sum(
        end - start >= MIN_PAUSE_S and ends is not None and ends < 0.5 for (start, end), ends in pauses
    )


def _drawn(clips: list[Clip], seconds: float, rng: Generator) -> list[Clip]:
    """Holds are the rare thing, so clips that have them are heard more often."""
    lengths = np.array([clip.speech[-1][1] - clip.speech[0][0] + 2 for clip in clips])
    shares = np.array([4.0 if real_holds(clip) else 1.0 for clip in clips])
    shares *= np.maximum(lengths / LONGEST_EXCERPT_S, 1)
    times = shares * seconds / (shares @ np.minimum(lengths, LONGEST_EXCERPT_S))
    drawn = np.repeat(np.arange(len(clips)), (times + rng.random(len(clips))).astype(int))
    return [clips[i] for i in rng.permutation(drawn)] or clips[:1]


def _take(clip: Clip, channel: Channel | None, rng: Generator) -> tuple[Samples, Clip, list[bool]]:
    audio = clip.audio()
    clip = _tightened(audio, clip)
    if channel:
        audio, clip = _excerpt(audio, clip, rng)
    made = [False] * len(clip.speech)
    if not clip.agent:
        audio, clip, made = _refilled(audio, clip, rng, alter=channel is not None)
    return channel(audio, rng) if channel else audio, clip, made


def _tightened(audio: Samples, clip: Clip) -> Clip:
    """Silero stops up to 0.25 s after the voice does, whereas a call counts silence from the voice."""
    levels, speech = levels_db(audio), []
    floor_db = np.percentile(levels, 10)
    for start, end in clip.speech:
        own = levels[int(start / HOP_S) : int(end / HOP_S)]
        audible = np.flatnonzero(own > max(own.max(initial=-100) - 35, floor_db + 8))
        voice_s = start + (audible[-1] + 1) * HOP_S if len(audible) else end
        speech.append((start, min(max(voice_s, end - 0.2), end)))
    return clip.model_copy(update={"speech": speech})


def _excerpt(audio: Samples, clip: Clip, rng: Generator) -> tuple[Samples, Clip]:
    """Up to 45 s, at another speed and pitch."""
    starts = [start for start, _ in clip.speech if start <= clip.speech[-1][1] - LONGEST_EXCERPT_S / 2]
    long = clip.speech[-1][1] > LONGEST_EXCERPT_S
    from_s, speed = max(rng.choice(starts) - 1, 0) if long and starts else 0, rng.integers(140, 181) / 160
    kept = [i for i, (a, b) in enumerate(clip.speech) if b > from_s and a < from_s + LONGEST_EXCERPT_S]
    following = clip.speech[kept[-1] + 1][0] if kept[-1] + 1 < len(clip.speech) else np.inf
    to_s = min(clip.speech[kept[-1]][1] + 2, following)

    def moved(spans: list[Any]) -> list[Any]:
        return [
            (max(a - from_s, 0) / speed, (b - from_s) / speed, *rest) for a, b, *rest in spans if b > from_s
        ]

    update = {name: moved(getattr(clip, name)) for name in ("speech", "agent", "overlaps")}
    update["speech"] = update["speech"][: len(kept)]
    update |= {"ends": [clip.ends[i] for i in kept], "taught": [clip.taught[i] for i in kept]}
    excerpt = audio[int(from_s * SAMPLE_RATE) : int(to_s * SAMPLE_RATE)]
    return at_speed(excerpt, speed), clip.model_copy(update=update)


def _with_cut(audio: Samples, clip: Clip, rng: Generator) -> Clip:
    """A pause of no length, at a dip in running speech: most are between words."""
    i = int(np.argmax([(end - start) * rng.random() for start, end in clip.speech]))
    (start, end), levels = clip.speech[i], levels_db(audio)
    hops = range(int((start + 0.25) / HOP_S), min(int((end - 0.35) / HOP_S), len(levels)))
    dips = [h for h in hops if levels[h] == levels[h - 4 : h + 5].min() < levels[h - 12 : h].max() - 12]
    if not dips:
        return clip
    at_s = (rng.choice(dips) + 0.5) * HOP_S
    speech = [*clip.speech[:i], (start, at_s), (at_s, end), *clip.speech[i + 1 :]]
    ends, taught = [*clip.ends[:i], 0.0, *clip.ends[i:]], [*clip.taught[:i], None, *clip.taught[i:]]
    return clip.model_copy(update={"speech": speech, "ends": ends, "taught": taught})


def _refilled(audio: Samples, clip: Clip, rng: Generator, *, alter: bool) -> tuple[Samples, Clip, list[bool]]:
    """Lay the clip out again, with room noise before it, after it and in its pauses."""
    clip = _with_cut(audio, clip, rng) if alter and rng.random() < 0.45 else clip
    noise, length_s = room_noise(audio, SAMPLE_RATE - 1, rng), len(audio) / SAMPLE_RATE
    tail_s = max(length_s - clip.speech[-1][1], 0)
    lead_s = min(rng.exponential(0.7), 3) + 0.1 + 6 * (rng.random() < 0.02)
    from_s = max(clip.speech[0][0] - rng.uniform(0.05, 0.4), 0)
    out, speech, made = np.resize(noise, int(lead_s * SAMPLE_RATE)), [], []
    for (start, end), (_, resumes) in zip(clip.speech, clip.pauses(), strict=True):
        gap_s, last = min(resumes, length_s) - end, resumes == np.inf
        short = gap_s < MIN_PAUSE_S and not last
        made.append(short)
        refill = alter and (gap_s == 0 or rng.random() < 0.55)
        pause_s = rng.uniform(0.45, 1) if last else max(min(gap_s, 1.2), rng.uniform(0.3, 0.7) * refill)
        real_s = min(rng.uniform(0.04, 0.2) if refill else pause_s, tail_s if tail_s < 0.4 else np.inf, gap_s)
        real_s = gap_s if short and not refill else max(real_s, 0)
        shift_s = len(out) / SAMPLE_RATE - from_s
        speech.append((start + shift_s, end + shift_s))
        sound = audio[int(from_s * SAMPLE_RATE) : int((end + real_s) * SAMPLE_RATE)]
        from_s = max(resumes - 0.06, end + real_s)
        filler = np.resize(
            np.roll(noise, rng.integers(len(noise))), int(max(pause_s - real_s, 0) * SAMPLE_RATE)
        )
        out = np.concatenate([out, spliced(sound, filler)])
    # The agent speaks before a turn and never after one, where its curve would give the label away.
    agent = [(0.2, lead_s - rng.uniform(0, 0.3))] if alter and lead_s > 0.7 and rng.random() < 0.7 else []
    return out, clip.model_copy(update={"speech": speech, "agent": agent}), made


def _labels(clip: Clip, made: list[bool], frames: int, rng: Generator) -> tuple[NDArray[Any], ...]:
    """A tape's columns, but for the features. Each frame is stamped with its end."""
    t = (np.arange(frames) + 1) * FRAME_S

    def within(spans: list[Span], times: NDArray[Any] = t) -> NDArray[np.bool_]:
        return np.asarray(sum(((a < times) & (times <= b) for a, b in spans), 0 * times) > 0)

    heads = {name: np.full(frames, np.nan) for name in HEADS}
    silence_s, is_made = np.zeros(frames, np.float32), np.zeros(frames, np.bool_)
    speaks = within(clip.speech)
    heads["completion"][speaks] = heads["continuation"][speaks] = 0
    for (start, end), ends, taught, fake in zip(clip.pauses(), clip.ends, clip.taught, made, strict=True):
        if ends is not None and taught is not None:
            ends += TEACHERS_SHARE * (taught - ends)
        if (ends := taught if ends is None else ends) is not None and end - start >= MIN_PAUSE_S:
            # Live, the agent is still silent when it asks.
            replies = [a - 0.1 for a, b in clip.agent if b > start and ends >= 0.5]
            pause = within(
                [(start + 0.08, min(end - 0.04, start + 0.8, max(min(replies, default=end), start + 0.28)))]
            )
            heads["end"][pause] = heads["completion"][pause] = ends
            heads["continuation"][pause] = 1 - ends
            silence_s[pause], is_made[pause] = t[pause] - start, fake
    for kind, head in (("backchannel", "backchannel"), ("interruption", "floor_take")):
        unsure = within([(a, a + 0.15) for a, _, _ in clip.overlaps])
        own = within([(a, min(b + 0.3, a + 1.5)) for a, b, each in clip.overlaps if each == kind])
        known = within([(a, b + 0.3) for a, b, _ in clip.overlaps]) | (within(clip.agent) & ~speaks)
        heads[head] = np.where(known & ~unsure, own, np.nan)

    short = [
        (a, b) for a, b in clip.agent if b - a < 1 and within(clip.speech, np.array([a - 0.5, b + 0.5])).all()
    ]
    if clip.agent and not clip.synthetic:
        heads["agent_backchannel"] = within([(a - 0.3, a) for a, _ in short]).astype(float)
    for name, (near_s, far_s) in zip(HEADS[-len(ACTIVITY_S) :], ACTIVITY_S, strict=True):
        ahead = within(clip.speech, t[:, None] + np.linspace(near_s, far_s, 4)).mean(axis=1)
        heads[name] = np.where(t + far_s <= t[-1], ahead, np.nan)

    # A clean curve would leak the other speaker's timing, so its edges move and it starts late.
    curve = within([(a + rng.uniform(0.1, 0.4), b + rng.normal(0, 0.1)) for a, b in clip.agent]).astype(float)
    if rng.random() < 0.5:
        curve = np.convolve(curve, np.ones(3) / 3)[:frames] + rng.normal(0, 0.05, frames)
    targets = np.stack(list(heads.values()), axis=1)
    return curve.clip(0, 1).astype(np.float32), targets.astype(np.float32), silence_s, is_made
