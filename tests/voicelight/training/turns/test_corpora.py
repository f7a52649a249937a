"""From recordings and dialogues to labels, and from labels to what the adapter is shown."""

import json

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from benchmarks.rig.voices import AGENT
from voicelight.audio import SAMPLE_RATE
from voicelight.evidence.encoder import FRAME
from voicelight.training.augment import Channel
from voicelight.training.turns import tapes
from voicelight.training.turns.corpus import Clip, joined, read_corpus
from voicelight.training.turns.recordings import label_conversation

LONG = "Let me read you the terms of the offer from the very first line to the very last one"
CALLER_SAYS = [
    (0.5, "I want to book"),
    (2.3, "a table for two"),
    (5.5, "Yeah"),
    (12, "No wait I meant tomorrow evening"),
]
AGENT_SAYS = [
    (4, LONG),
    (10.6, "So that makes it a table for this evening"),
    (16, "Tomorrow it is then, thank you"),
]
TURN = [(0.4, "I want to book"), (2.2, "a table for two")]


@pytest.mark.parametrize(("leak", "offset_s"), [(0, 0), (0.15, 0), (0.15, 0.6)])
def test_a_call_labels_itself(voicelight, lay, save, tmp_path, leak, offset_s):
    caller, agent = lay(CALLER_SAYS, 20), lay(AGENT_SAYS, 20, AGENT)
    right = np.roll(agent + leak * np.roll(caller, 90), round(offset_s * SAMPLE_RATE))
    save(tmp_path / "calls/one.wav", caller + leak * np.roll(agent, 90), right)
    voicelight("train", "label-calls", tmp_path / "calls", "-o", tmp_path / "corpus")
    left, right = read_corpus(tmp_path / "corpus")
    assert [start for start, _ in joined(left.speech, 0.2)] == pytest.approx(
        [start for start, _ in CALLER_SAYS], abs=0.15
    )
    assert [start for start, _ in left.agent] == pytest.approx([start for start, _ in AGENT_SAYS], abs=0.15)
    assert [
        ends for ends, (start, end) in zip(left.ends, left.pauses(), strict=True) if end - start > 0.2
    ] == [0, 1, None, 1]
    assert [kind for *_, kind in left.overlaps] == ["backchannel", "interruption"]
    assert (left.split, left.channel, right.channel) == (right.split, 0, 1)

    report = voicelight("eval", "overlap", tmp_path / "corpus", "--json")
    assert (report["backchannels"], report["interruptions"]) == (1, 1)
    assert report["systems"]["timer at 0.9 s"]["auroc"] == 1
    assert 0 < report["systems"]["adapter at 0.5 s"]["brier"] < 1


@pytest.mark.parametrize(
    ("agent", "resumes", "ending"),
    [([], 3, 0), ([], 9, None), ([(2.1, 2.4)], 2.6, 0), ([(2.3, 2.7)], 4, None), ([(1.9, 5)], 6, 1)],
    ids=["hold", "walked away", "backchannel", "short answer", "prompt reply"],
)
def test_a_pause_is_labelled_by_what_follows(agent, resumes, ending):
    clip = Clip(file="call.wav", split="train", speech=[(0, 2), (resumes, resumes + 2)], agent=agent)
    label_conversation(clip)
    assert clip.ends[0] == ending


def test_single_turns_keep_a_speaker_in_one_split_and_get_soft_labels(voicelight, lay, save, tmp_path):
    for name in ("ann/1.wav", "ann/2.WAV"):
        save(tmp_path / "turns" / name, lay(TURN, 4))
    voicelight("train", "label-turns", tmp_path / "turns", "-o", tmp_path / "corpus")
    clips = read_corpus(tmp_path / "corpus")
    assert [(clip.speaker, clip.split, clip.ends) for clip in clips] == [("ann", "train", [0, 1])] * 2
    with pytest.raises(FileExistsError):
        voicelight("train", "label-turns", tmp_path / "turns", "-o", tmp_path / "corpus")
    with pytest.raises(ValueError, match="a call needs two"):
        voicelight("train", "label-calls", tmp_path / "turns", "-o", tmp_path / "calls")

    voicelight("train", "teach", tmp_path / "corpus", "-o", tmp_path / "taught", "--most", 1)
    [soft] = [p for clip in read_corpus(tmp_path / "taught") for p in clip.taught if p is not None]
    assert 0 < soft < 1


def test_timelines_have_speech_where_they_say(voicelight, tmp_path):
    said = [
        "Hello?",
        "I need um a taxi.",
        "I can book that for you now.",
        "Okay.",
        "Where to?",
        "To the uh station.",
    ]
    utterances = [{"speaker": ("assistant", "user")[i % 2], "text": text} for i, text in enumerate(said)]
    (tmp_path / "taxi.jsonl").write_text(json.dumps({"split": "train", "utterances": utterances}))
    name = "en/en_US/john/medium/en_US-john-medium.onnx"
    voice, _ = (hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json"))
    voicelight(
        "train", "timelines", tmp_path / "taxi.jsonl", "--voice", voice, "--count", 1, "-o", tmp_path / "out"
    )
    [clip] = read_corpus(tmp_path / "out")
    assert clip.ends.count(1) == 2 and 0 in clip.ends
    assert "backchannel" in [kind for *_, kind in clip.overlaps]
    audio = clip.audio()
    for (start, end), (_, resumes) in zip(clip.speech, clip.pauses(), strict=True):
        assert audio[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)].std() > 0.01
        assert audio[int(end * SAMPLE_RATE) : int(min(resumes, end + 1) * SAMPLE_RATE)].std() < 0.003


class Loudness:
    identity, chunk = "loudness", FRAME

    def start(self):
        return None

    def step(self, audio, states):
        return 20 * np.log10(
            audio.reshape(len(audio), -1, 1, FRAME).std(axis=3, keepdims=True) + 1e-7
        ), states


def test_on_a_tape_only_the_voice_tells_ends_from_holds(voicelight, lay, save, tmp_path):
    """The clip stops dead after its last word, as many do."""
    save(tmp_path / "turns/1.wav", lay(TURN, 4))
    voicelight("train", "label-turns", tmp_path / "turns", "-o", tmp_path / "corpus")
    [clip] = read_corpus(tmp_path / "corpus")
    save(clip.file, lay(TURN, 4)[: int((clip.speech[-1][1] + 0.05) * SAMPLE_RATE)])
    tape = tapes.record([clip], Loudness(), Channel([], []), 250, tmp_path / "tape")
    level, ends = tape.features[:, 0, 0].astype(float), tape.targets[:, 0]
    asked = (tape.silence_s > 0.2) & (tape.silence_s < 0.3) & ~tape.made
    at_ends, at_holds = (np.median(level[asked & (ends == label)]) for label in (1, 0))
    assert at_ends == pytest.approx(at_holds, abs=4)
    assert at_ends < np.median(level[tape.targets[:, 1] + tape.targets[:, 2] == 0]) - 25
    assert tape.made.any() and not ends[tape.made].any()
    weights = tape.end_weights()
    assert weights[ends == 1].sum() == pytest.approx(weights[ends == 0].sum(), rel=0.01)
    assert tape.speaking.max() > 0.9 > 0.3 > tape.speaking[~np.isnan(ends)].max()
