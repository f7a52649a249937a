"""Words are set aside as echo only with proof."""

import pytest

from voicelight import Config
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.controller import Controller

WORD_S = 0.3


def spoken(t, text):
    heard = [ev.WordHeard(t + WORD_S * i, word) for i, word in enumerate(text.split(), 1)]
    return [ev.PlaybackStarted(t), *heard, ev.ReplyEnded(heard[-1].t + 0.01)]


def voice(start_t, end_t, *, late_s=0.15):
    return [ev.SpeechStarted(start_t + late_s, late_s), ev.SoundStopped(end_t + 0.2, 0.2)]


def stored(*events):
    controller, commands = Controller(Config()), []
    for event in [*sorted(events, key=lambda event: event.t), ev.CallEnded(60.0)]:
        while controller.deadline < event.t:
            commands += controller.handle(ev.Tick(controller.deadline))
        commands += controller.handle(event)
    return [command.text for command in commands if isinstance(command, cmd.Commit)]


ECHOED = [
    *spoken(0, "Welcome to the shop."),
    ev.EchoHeard(1.0, 0.2),
    ev.Transcript(1.7, "Welcome to the shop."),
]


def test_an_echo_is_no_turn():
    assert stored(*ECHOED) == []


@pytest.mark.parametrize(
    ("false_alarm", "words"),
    [
        ([ev.EchoHeard(2.2, 0.1)], "The morning, please."),
        ([ev.EchoHeard(5.0, 0.1), ev.Transcript(6.7, "the", final=False)], "The afternoon."),
    ],
    ids=["long before", "and an interim ahead of its voice"],
)
def test_a_false_alarm_takes_no_word_from_an_answer(false_alarm, words):
    answer = [*voice(6.3, 7.3, late_s=0.5), ev.Transcript(7.6, words)]
    assert stored(*false_alarm, *spoken(5, "The morning or the afternoon?"), *answer) == [words]


@pytest.mark.parametrize("last", ["safety.", "misheard"])
def test_a_word_in_the_midst_of_a_long_echo_is_kept(last):
    reply = [*spoken(5, "All our calls are recorded for your safety."), ev.EchoHeard(7.4, 0.2)]
    final = ev.Transcript(8.0, f"All our Hello? calls are recorded for your {last}")
    assert "Hello?" in stored(*ECHOED, *reply, *voice(5.9, 6.1), final)[0]


def test_words_that_match_nothing_are_the_callers_if_they_have_just_spoken():
    first = [*voice(3.0, 4.0), ev.Transcript(4.3, "Well")]
    reply = [*spoken(5, "Key in your code."), ev.EchoHeard(5.8, 0.2)]
    assert "Thursday" in stored(*ECHOED, *first, *reply, ev.Transcript(6.0, "on Thursday."))[-1]
