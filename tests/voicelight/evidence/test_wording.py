"""What the words say about the end of a turn."""

import numpy as np
import pytest

from voicelight.control.draft import SURE_BACKCHANNEL
from voicelight.evidence.wording import Wording, punctuation, shipped
from voicelight.evidence.wording.reading import asked_for, tokens

PLAINLY_UNFINISHED = 0.02
HELP = "How can I help?"
PHONE, CARD, EMAIL = "What's your phone number?", "Please read me the card number.", "And your email?"
ADDRESS, SPELL = "What is the delivery address?", "Could you spell that for me?"


@pytest.mark.parametrize(
    "text",
    [
        "I'd like to, um",
        "Can you tell me when the",
        "I was charged twice and, uh,",
        "The reason I'm calling is because my",
        "It was supposed to arrive on Monday, but I",
        "Is there any way that you could",
        "We are flying from Lisbon to",
    ],
)
@pytest.mark.parametrize("agent_text", [HELP, ""])
def test_a_broken_off_sentence_is_unfinished(text, agent_text):
    assert shipped().p_end(text, agent_text) < 0.1


@pytest.mark.parametrize(
    ("agent_text", "text"),
    [
        (HELP, "Can you tell me when the last train leaves?"),
        (HELP, "I'd like to cancel my subscription, please."),
        ("Is that the right one?", "Yes, that's correct."),
        ("What is your name?", "It's Maria Gonzalez."),
        ("Anything else?", "No, that's all, thank you."),
    ],
)
def test_a_whole_answer_may_well_be_finished(agent_text, text):
    assert shipped().p_end(text, agent_text) > 0.25


def test_case_and_punctuation_change_nothing():
    written, bare = "Hi, I ordered 2 lamps. Where are they?", "hi i ordered two lamps where are they"
    assert shipped().p_end(written, HELP) == shipped().p_end(bare, HELP)


@pytest.mark.parametrize(
    "text",
    [
        "(415) 500-2299",
        "four one five, five oh oh, double two nine nine",
        "4 1 5 5 0 0 twenty-two ninety-nine",
    ],
)
def test_a_number_reads_the_same_however_it_is_written(text):
    assert tokens(text) == list("4155002299")


@pytest.mark.parametrize(
    ("agent_text", "unfinished", "rest"),
    [
        (PHONE, ["four one five", "five five five"], "zero one nine nine"),
        (PHONE, ["Sure, it's 206.", "867."], "5309."),
        ("Where can we reach you? A mobile number is best.", ["My number is", "area code 212"], "555 0142"),
        (HELP, ["Please call me back on", "three one two", "double five five"], "oh one four two"),
        (CARD, ["4111", "1111", "1111"], "1111"),
        ("What are the last four digits of the card?", ["Nine three"], "two seven"),
        ("Read me the six-digit code.", ["It's 4-8-1."], "9-0-2."),
        ("What's your zip code?", ["nine four one"], "oh seven"),
        (EMAIL, ["It's maria dot", "gonzalez at", "example dot"], "com"),
        (HELP, ["My email address is", "j k", "underscore"], "lee@example.org."),
        (ADDRESS, ["Twenty five", "Oak Street, apartment"], "4, Springfield, 62704."),
    ],
)
def test_dictation_is_unfinished_until_its_last_group(agent_text, unfinished, rest):
    for count in range(1, len(unfinished) + 1):
        assert shipped().p_end(" ".join(unfinished[:count]), agent_text) < PLAINLY_UNFINISHED
    assert shipped().p_end(" ".join([*unfinished, rest]), agent_text) > 0.9


@pytest.mark.parametrize(
    "text", ["Yeah, sure.", "Yes, of course.", "Okay, one second.", "Let me just check."]
)
@pytest.mark.parametrize("agent_text", ["Can I have your name?", CARD])
def test_agreeing_to_answer_is_not_the_answer(agent_text, text):
    assert shipped().p_end(text, agent_text) < 0.2


def test_a_spelling_is_finished_when_it_matches_the_name():
    assert shipped().p_end("Raman, R-A-M", SPELL) < PLAINLY_UNFINISHED
    assert shipped().p_end("R as in Romeo", SPELL) < 0.2
    assert shipped().p_end("Raman, R-A-M-A-N.", SPELL) > 0.7


@pytest.mark.parametrize(
    ("agent_text", "text"),
    [(PHONE, "Sorry, I don't have one."), ("How many guests?", "Four."), ("When?", "Tomorrow at 7:30.")],
)
def test_not_every_number_is_dictation(agent_text, text):
    assert shipped().p_end(text, agent_text) > 0.3


@pytest.mark.parametrize(
    ("agent_text", "hint", "asked"),
    [
        ("Thanks. Is 415 555 0199 your phone number?", "speech", "yes_no"),
        ("Could I have your phone number, please? Take your time.", "speech", "phone"),
        ("It left on Monday.", "speech", "nothing"),
        ("Go ahead.", "speech", "unknown"),
        ("Go ahead.", "digits", "digits"),
        (PHONE, "digits", "phone"),
        (HELP, "yes_no", "yes_no"),
    ],
)
def test_what_the_agent_asked_for(agent_text, hint, asked):
    assert asked_for(agent_text, hint) == asked


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("I would like to", "de"),
        ("Quiero cambiar la dirección de mi", "en"),
        ("Ich habe eine Frage zu meiner Rechnung und", "en"),
        ("je voudrais savoir pourquoi la", "en-US"),
        ("注文をキャンセルしたいのですが", "en"),
        ("", "en"),
    ],
)
def test_it_abstains_on_other_languages_whether_or_not_it_is_told(text, language):
    assert shipped().p_end(text, language=language) is None
    assert shipped().p_backchannel(text, language=language) is None


def test_the_hint_for_digits_works_in_any_language():
    assert shipped().p_end("Es el 6 1 2", expectation="digits", language="es") < PLAINLY_UNFINISHED


def test_only_the_end_of_a_long_turn_is_read():
    turn = "so I called you about it last week and nobody could tell me where the parcel was "
    assert shipped().p_end(turn * 10_000) == shipped().p_end(turn * 10)


def test_marks_are_ranked_and_an_stt_that_writes_none_says_nothing():
    ranked = ["Send it, um...", "Send it to my", "Send it today.", "Can you send it?"]
    assert [punctuation(text) for text in ranked] == sorted({punctuation(text) for text in ranked})
    assert {punctuation(text) for text in ["send it to my", "I want to", "SEND IT", "It's 415", ""]} == {None}


def test_backchannels_are_told_from_objections():
    agreeing = [
        shipped().p_backchannel(text) for text in ["Mm-hm.", "Yeah, yeah.", "Oh, okay.", "Oh, I see."]
    ]
    objecting = [
        "Yeah, but",
        "No way.",
        "That's wrong.",
        "Too expensive.",
        "Okay, so when is it?",
        "Tuesday.",
    ]
    assert min(agreeing) > 0.8
    assert max(map(shipped().p_backchannel, objecting)) < SURE_BACKCHANNEL


def test_weights_in_another_format_are_refused(tmp_path):
    np.savez(tmp_path / "old.npz", version=1)
    with pytest.raises(ValueError, match="train it again"):
        Wording(tmp_path / "old.npz")
