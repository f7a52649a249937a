"""How soon the voice detector hears a word, and how often it hears one that is not there.

python -m benchmarks.onset DATA/audio [--split test]
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from voicelight.audio import SAMPLE_RATE, read
from voicelight.control.events import BackgroundSpeech, SoundStarted, SoundStopped, SpeechStarted
from voicelight.evidence.voice.detector import VoiceDetector
from voicelight.evidence.voice.onset import HOP_S
from voicelight.training.augment import at_level, telephone
from voicelight.training.jsonl import MANIFEST, read_rows
from voicelight.training.onset_scenes import clip_paths, speech_mask

LEAD_S = 1.0
LINES = {
    "-23 dBFS": lambda clip: in_a_room(at_level(clip, -23), -70),
    "-50 dBFS": lambda clip: in_a_room(at_level(clip, -50), -80),
    "8 kHz mu-law": lambda clip: telephone(in_a_room(at_level(clip, -23), -70)),
}


def in_a_room(clip, hiss_db):
    padded = np.pad(clip, int(LEAD_S * SAMPLE_RATE))
    return padded + np.random.default_rng(0).standard_normal(len(padded), np.float32) * 10 ** (hiss_db / 20)


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


def spread(paths, count):
    return paths[:: max(len(paths) // count, 1)][:count]


def onsets(name, clips):
    """True edges are where the clean clip rises to within 35 dB of its peak and 8 dB over its floor."""
    spoken = [(clip, np.flatnonzero(speech_mask(clip))) for clip in clips]
    spoken = [(clip, hops) for clip, hops in spoken if len(hops)]
    for line, send in LINES.items():
        delays, stops, speech = [], [], 0
        for clip, hops in spoken:
            events = VoiceDetector().push(send(clip))
            start, end = LEAD_S + hops[0] * HOP_S, LEAD_S + (hops[-1] + 1) * HOP_S
            heard = [event.t for event in of(SoundStarted, events) if event.t > start - 0.1]
            delays.append(heard[0] - start if heard else 9.999)
            stops += [event.t - end for event in of(SoundStopped, events)[-1:]]
            speech += bool(of(SpeechStarted, events))
        median, p90 = np.percentile(delays, [50, 90]) * 1000
        print(
            f"{name}, {line}: onset after {median:.0f} ms (p90 {p90:.0f}), "
            f"stop after {np.median(stops) * 1000:.0f} ms, {speech} of {len(spoken)} called speech"
        )


def noise(corpus, split):
    counts, minutes = defaultdict(Counter), Counter()
    for row in read_rows(corpus / MANIFEST):
        if split in (row["split"], "all"):
            events = VoiceDetector().push(read(corpus / row["file"]))
            counts["onsets"][row["kind"]] += len(of(SoundStarted, events))
            counts["called speech"][row["kind"]] += len(of(SpeechStarted, events))
            minutes[row["kind"]] += row["seconds"] / 60
    for name, count in counts.items():
        rate = count.total() / minutes.total()
        print(f"noise ({split}, {minutes.total():.1f} min): {rate:.2f} {name} a minute {dict(+count)}")


def coughs(paths):
    heard = [VoiceDetector().push(LINES["-23 dBFS"](read(path))) for path in paths]
    ducked, speech = (sum(bool(of(kind, e)) for e in heard) for kind in (SoundStarted, SpeechStarted))
    print(f"coughs: of {len(heard)} recordings, {ducked} start a sound and {speech} are called speech")


def background(sentences):
    """A caller speaks, and then someone else talks 15 dB lower."""
    starts = reports = minutes = 0
    for caller, other in zip(sentences, sentences[::-1], strict=True):
        events = VoiceDetector().push(in_a_room(np.r_[at_level(caller, -23), at_level(other, -38)], -70))
        events = [event for event in events if event.t > LEAD_S + len(caller) / SAMPLE_RATE]
        starts += len(of(SoundStarted, events))
        reports += len(of(BackgroundSpeech, events))
        minutes += len(other) / SAMPLE_RATE / 60
    print(f"talk 15 dB lower: {starts / minutes:.1f} onsets and {reports / minutes:.0f} reports a minute")


def real_calls(corpus, split):
    """The price of ignoring faint talk: turns that a new detector hears, but not their call's own."""
    calls = defaultdict(VoiceDetector)
    turns = lost = 0
    for row in [row for row in read_rows(corpus / MANIFEST, split) if row["speech"]][:200]:
        clip = np.pad(read(corpus / row["file"]), (0, SAMPLE_RATE))
        heard = of(SpeechStarted, calls[row["call"]].push(clip))
        speech = bool(heard or of(SpeechStarted, VoiceDetector().push(clip)))
        turns, lost = turns + speech, lost + (speech and not heard)
    print(f"real calls: {lost} of {turns} clips with speech were taken for background")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--split", default="test")
    args = parser.parse_args()

    def paths(name, count):
        return spread(clip_paths(args.audio / name, args.split), count)

    sentences = [read(path)[: 6 * SAMPLE_RATE] for path in paths("librispeech", 20)]
    onsets("words", map(read, paths("commands", 100)))
    onsets("sentences", [read(path) for path in paths("coffee-orders", 10) + paths("speechocean", 20)])
    noise(args.audio / "noise", args.split)
    if args.split == "test":
        noise(args.audio / "noise", "all")
    coughs(paths("coughs", 60))
    background(sentences)
    real_calls(args.audio / "getgoing", args.split)


if __name__ == "__main__":
    main()
