"""Timelines spoken by Piper voices, from the text, timing and acts of real dialogues.

A fragment synthesised alone sounds finished. So a turn is spoken in one breath, and its holds are cut
in afterwards, often behind a word that has been drawn out as a hesitating speaker's would be.
"""

import json
import re
import wave
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.random import Generator

from voicelight.audio import SAMPLE_RATE, Samples, resample, to_pcm
from voicelight.control.words import ACKNOWLEDGEMENTS, Acknowledgements
from voicelight.training.augment import at_level, hiss
from voicelight.training.turns.corpus import Clip, progress

Row = dict[str, Any]
FILLER = re.compile(r"(u+[hm]+|e+r+m*|a+h+)\W*", re.IGNORECASE)
MOST_WORDS, TURNS_A_TIMELINE = 20, 5
FADE = SAMPLE_RATE // 40
_FEEDBACK = Acknowledgements(ACKNOWLEDGEMENTS)


class Voice(Protocol):
    def say(self, phrases: list[str], rng: Generator) -> list[Samples]:
        """Speak the phrases as one utterance, and return each one's part of it."""


class PiperVoice:
    def __init__(self, path: Path) -> None:
        import onnx
        import onnxruntime
        import piper

        # The model rounds each phoneme's length up. We scale the lengths before that, and read them after.
        model = onnx.load(path)
        [ceil] = [node for node in model.graph.node if node.op_type == "Ceil"]
        scale = onnx.helper.make_node("Mul", [ceil.input[0], "stretch"], ["stretched"])
        ceil.input[0], lengths = "stretched", ceil.output[0]
        model.graph.node.insert(list(model.graph.node).index(ceil), scale)
        model.graph.input.append(onnx.helper.make_tensor_value_info("stretch", onnx.TensorProto.FLOAT, None))
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(lengths))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        config = piper.PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_text("utf-8")))
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self._piper = piper.PiperVoice(session=session, config=config)

    def say(self, phrases: list[str], rng: Generator) -> list[Samples]:
        piper, config = self._piper, self._piper.config
        ids, stretch, cuts = piper.phonemes_to_ids([])[:2], [1.0, 1.0], []
        for phrase in phrases:
            phonemes = [phoneme for sentence in piper.phonemize(phrase) for phoneme in sentence]
            own = piper.phonemes_to_ids([*"".join(phonemes).strip(), " "])[2:-1]
            ids += own
            stretch += [1.0] * len(own)
            cuts.append(len(ids) - 1)
            if len(cuts) < len(phrases) and (FILLER.fullmatch(phrase.split()[-1]) or rng.random() < 0.5):
                drawn = min(len(own), 8) - 2
                stretch[-2 - drawn : -2] = [rng.uniform(1.3, 3.2)] * drawn
        feed = {
            "input": np.array([ids[:-2] + piper.phonemes_to_ids([])[2:]]),
            "input_lengths": np.array([len(ids) - 1]),
            "scales": np.array([rng.uniform(0.5, 0.9), rng.uniform(0.85, 1.15), 0.9], np.float32),
            "stretch": np.array(stretch[:-1], np.float32),
        }
        if config.num_speakers > 1:
            feed["sid"] = rng.integers(config.num_speakers, size=1)
        audio, lengths = piper.session.run(None, feed)
        times = np.cumsum(lengths) * config.hop_length * SAMPLE_RATE / config.sample_rate
        return np.split(
            resample(audio.ravel(), config.sample_rate), times[np.array(cuts[:-1], int) - 1].astype(int)
        )


def phrases_of(utterances: list[Row], rng: Generator) -> list[str]:
    """A turn's last words, divided where the speaker paused, or where speakers tend to."""
    words: list[tuple[str, float]] = []
    for utterance in utterances:
        said = re.findall(r"[\w'][\w',.?!]*", re.sub(r"<[^>]*>|\S+--", " ", utterance["text"]))
        gaps = [after[0] - before[1] for before, after in pairwise(utterance.get("words", []))]
        for i, word in enumerate(said):
            chance = 0.8 if FILLER.fullmatch(word) else 0.35 if word[-1] in ",.?!" else 0.08
            paused = i == len(said) - 1 or (len(gaps) == len(said) - 1 and gaps[i] >= 0.2)
            words.append((re.sub(r"(?i)^(u[hm])[hm]+\b", r"\1", word), 0.8 if paused else chance))
    phrases = [""]
    for word, chance in words[-MOST_WORDS:-1]:
        # A full stop would have the voice finish, where this speaker went on.
        phrases[-1] += re.sub(r"[.?!]+$", ",", word) + " "
        if rng.random() < chance:
            phrases.append("")
    if words:
        phrases[-1] += re.sub(r"[,.]*$", "." * (words[-1][0][-1] not in "?!"), words[-1][0], count=1)
    return [phrase for phrase in phrases if phrase]


@dataclass
class Timeline:
    """The caller's audio so far. The agent is never heard; only its times are kept."""

    clip: Clip
    rng: Generator
    sounds: list[tuple[float, Samples]] = field(default_factory=list)
    now_s: float = 0.5

    def speak(self, parts: list[Samples], ending: float | None) -> None:
        for i, part in enumerate(parts):
            loud = np.flatnonzero(np.abs(part) > 0.03 * np.abs(part).max(initial=0))
            if len(loud):
                part = part[max(loud[0] - FADE, 0) : loud[-1] + 4 * FADE]
                edge = np.minimum(np.arange(len(part)) / FADE, 1).astype(np.float32)
                self.sounds.append((self.now_s, part * edge * edge[::-1]))
                self.clip.speech.append((self.now_s, self.now_s + len(part) / SAMPLE_RATE))
                self.clip.ends.append(0.0 if i < len(parts) - 1 else ending)
                self.now_s = self.clip.speech[-1][1] + min(0.3 + self.rng.exponential(0.3), 1.5)

    def overlap(
        self, parts: list[Samples], kind: Literal["backchannel", "interruption"], ending: float | None
    ) -> None:
        """The caller begins while the agent speaks, and the agent goes on or gives way."""
        began_s, first = self.now_s + 0.3, len(self.clip.speech)
        self.now_s = start_s = began_s + self.rng.uniform(0.5, 1.5)
        self.speak(parts, ending)
        if len(self.clip.speech) > first:
            self.clip.overlaps.append((start_s, self.clip.speech[first][1], kind))
            # Live, the agent gives way only once it has been told to, so its curve must not tell.
            until_s = max(self.clip.speech[first][1] + 0.5, start_s + 1)
            self.clip.agent.append((began_s, until_s))
            self.now_s = max(self.now_s, until_s + 0.2)

    def listen(self, seconds: float, sound: Samples | None) -> None:
        start_s = self.now_s + 0.3
        self.clip.agent.append((start_s, start_s + seconds))
        if sound is not None:
            self.sounds.append((start_s, sound[: int(seconds * SAMPLE_RATE)]))
        self.now_s = start_s + seconds + self.rng.uniform(0.1, 0.6)

    def save(self, path: Path) -> None:
        audio = at_level(hiss(int((self.now_s + 1) * SAMPLE_RATE), self.rng), self.rng.uniform(-75, -55))
        for start_s, sound in self.sounds:
            audio[int(start_s * SAMPLE_RATE) :][: len(sound)] += sound
        with path.open("xb") as file, wave.open(file, "wb") as out:
            out.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            out.writeframes(to_pcm(audio))


def turns_of(dialogue: Row) -> list[list[Row]]:
    turns: list[list[Row]] = []
    for utterance in dialogue["utterances"]:
        if turns and turns[-1][0]["speaker"] == utterance["speaker"]:
            turns[-1].append(utterance)
        else:
            turns.append([utterance])
    return turns


def synthesise(
    corpora: list[list[Row]],
    voices: Sequence[Voice],
    words: list[Clip],
    sounds: list[Clip],
    out: Path,
    count: int,
) -> Iterator[Clip]:
    """`words` are real single words, said over the agent, and `sounds` are coughs and noises."""
    out.mkdir(parents=True, exist_ok=True)
    for number in progress(range(count), "Speaking"):
        rng = np.random.default_rng(number)
        dialogues, voice = corpora[number % len(corpora)], voices[int(rng.integers(len(voices)))]
        dialogue = dialogues[rng.integers(len(dialogues))]
        clip = Clip(file=Path(f"{number:05}.wav"), split=dialogue["split"], synthetic=True)
        timeline, turns = Timeline(clip, rng), turns_of(dialogue)
        pairs = [pair for pair in pairwise(turns) if pair[1][0]["speaker"] != "assistant"]
        for before, turn in pairs[rng.integers(max(len(pairs) - TURNS_A_TIMELINE, 1)) :][:TURNS_A_TIMELINE]:
            if phrases := phrases_of(turn, rng):
                parts = voice.say(phrases, rng)
                gain = np.float32(0.4 / (np.abs(np.concatenate(parts)).max() + 1e-6))
                sound = sounds[rng.integers(len(sounds))].audio() if sounds and rng.random() < 0.25 else None
                _add_turn(timeline, before[-1], turn, [part * gain for part in parts], sound)
            if words and rng.random() < 0.25:
                word = words[rng.integers(len(words))]
                kind: Any = "backchannel" if (word.text or "") in _FEEDBACK else "interruption"
                timeline.overlap([at_level(word.audio(), -20)], kind, None)
        timeline.save(out / clip.file)
        clip.taught = [None] * len(clip.speech)
        yield clip


def _add_turn(
    timeline: Timeline, before: Row, turn: list[Row], parts: list[Samples], sound: Samples | None
) -> None:
    text, rng = " ".join(utterance["text"] for utterance in turn), timeline.rng
    # Where the transcribers punctuated, a turn without a closing mark was broken off.
    broken_off = FILLER.fullmatch(text.split()[-1]) or (not text.islower() and text[-1] not in ".?!")
    ending = None if broken_off else 1.0
    spoke_over = turn[0].get("start", 0) < before.get("end", 0) - 0.3
    acknowledges = turn[0].get("act", "backchannel") == "backchannel" and text in _FEEDBACK
    if acknowledges and not before["text"].endswith("?"):
        timeline.overlap(parts, "backchannel", None)
    elif (spoke_over or rng.random() < 0.15) and len(text.split()) > 3:
        timeline.overlap(parts, "interruption", ending)
    else:
        seconds = min(0.3 * len(before["text"].split()) + 0.3, rng.uniform(0.8, 2))
        timeline.listen(seconds, None if sound is None else at_level(sound, rng.uniform(-35, -18)))
        timeline.speak(parts, ending)
