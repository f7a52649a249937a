"""The sources together."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from pipecat.audio.turn.smart_turn._whisper_features import compute_whisper_log_mel_features

from benchmarks.rig import speech
from voicelight.control.commands import Score
from voicelight.control.config import Config
from voicelight.control.wait import WaitPolicy
from voicelight.evidence.ending.judge import Judge
from voicelight.evidence.ending.smart_turn import SPAN, log_mel

REQUEST = Score(1.2, 1.0, "I want to book a table.", "How can I help?", "speech")
STOCK_FALLBACK_S = 3.0


@dataclass
class Fixed:
    answer: float | Exception | None
    name: str = "smart_turn"
    asked: int = 0

    def hear(self, samples, *, agent_speaking): ...

    def start_turn(self): ...

    def p_end(self):
        self.asked += 1
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.fixture(scope="module")
def samples():
    return speech(0.2, REQUEST.text, 0.2).samples


def p_end(acoustic, request=REQUEST, language="en", **arguments):
    return Judge(Config(language=language), acoustic=[Fixed(acoustic)]).score(request, **arguments).p_end


def test_the_score_does_not_depend_on_how_the_audio_is_cut(samples):
    whole, streamed = Judge(), Judge()
    whole.hear(samples, agent_speaking=False)
    for chunk in np.array_split(samples, 97):
        streamed.hear(chunk, agent_speaking=False)
    evidence = whole.score(REQUEST)
    assert evidence.sources.keys() == {"adapter", "smart_turn", "wording", "punctuation"}
    assert streamed.score(REQUEST).sources == pytest.approx(evidence.sources, abs=0.01)


def test_a_pause_is_heard_once_however_often_its_words_change():
    source = Fixed(0.9)
    judge = Judge(acoustic=[source])
    assert judge.score(replace(REQUEST, text="I want to")).p_end < judge.score(REQUEST).p_end
    assert source.asked == 1
    judge.score(replace(REQUEST, pause_t=3.0))
    assert source.asked == 2


def test_every_source_counts():
    assert p_end(0.05) < p_end(0.5) < p_end(0.95) < p_end(0.95, stt_says_end=True)
    assert p_end(0.5, replace(REQUEST, text="I want to book a table,")) < p_end(0.5)


def test_plainly_unfinished_words_overrule_the_rest():
    assert p_end(0.99, replace(REQUEST, text="I'd like to, um."), stt_says_end=True) < 0.1


@pytest.mark.parametrize("answer", [RuntimeError("no memory"), float("nan")])
def test_a_failing_source_is_skipped_and_counted(answer):
    judge = Judge(acoustic=[Fixed(answer)])
    assert judge.score(REQUEST).p_end == p_end(None)
    assert judge.failures == {"smart_turn": 1}


def test_a_source_replaces_the_one_of_its_name():
    judge = Judge(acoustic=[Fixed(0.1)])
    judge.use(Fixed(0.9))
    assert judge.score(REQUEST).p_end == p_end(0.9)


@pytest.mark.parametrize("text", ["quiero reservar una mesa", "Quiero reservar una mesa."])
def test_another_language_is_judged_by_its_sound_and_waits_lie_within_stocks(text):
    request = replace(REQUEST, text=text)
    assert "wording" not in Judge(Config(language="es"), acoustic=[]).score(request).sources
    finished, unfinished = (WaitPolicy().wait_s(p_end(p, request, "es")) for p in (0.99, 0.01))
    assert 0.2 <= finished < 0.85 < unfinished < STOCK_FALLBACK_S


@pytest.mark.parametrize("language", ["es", "en"])
def test_the_english_adapter_has_no_say_in_another_language(language):
    judge = Judge(Config(language=language), acoustic=[Fixed(0.9), Fixed(0.1, "adapter")])
    assert judge.score(replace(REQUEST, text="quiero reservar una mesa")).sources == {"smart_turn": 0.9}


def test_smart_turn_gets_the_features_that_pipecat_gives_it(samples):
    padded = np.pad(samples, (SPAN - len(samples), 0))
    assert log_mel(samples) == pytest.approx(
        compute_whisper_log_mel_features(padded, do_normalize=True), abs=1e-2
    )


def test_an_adapter_of_ones_own_is_opened_at_the_start(tmp_path):
    (tmp_path / "adapter.onnx").write_text("not a model")
    with pytest.raises(ValueError, match="cannot be opened as an adapter"):
        Judge(Config(adapter=tmp_path / "adapter.onnx"))
