"""The design's invariants, over random orders of events."""

import math
import random
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from voicelight import Config
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.candidates import MAX_PER_TURN
from voicelight.control.controller import Controller
from voicelight.control.words import same, tokens
from voicelight.observe import eventlog

GAPS = [0.0, 0.02, 0.1, 0.25, 0.6, 1.5, 5.0]
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
randoms = st.integers(0, 2**32).map(random.Random)


class Run:
    """A controller under arbitrary events, with its deadlines kept and its scores sometimes answered."""

    def __init__(self, rng, length=40):
        self.rng, self.t = rng, 0.0
        self.controller = Controller(Config(), prepares="speech")
        self.items = []
        self._words = 0
        for _ in range(length):
            self.wait(rng.choice(GAPS))
            self.tell(self._event())

    def tell(self, event):
        self.items += [event, *self.controller.handle(event)]
        assert self.controller.deadline > event.t

    def wait(self, seconds):
        self.t += seconds
        while self.controller.deadline <= self.t:
            self.tell(ev.Tick(self.controller.deadline))

    def of(self, *kinds):
        return [item for item in self.items if isinstance(item, kinds)]

    def _text(self):
        self._words += 1
        fresh = "w" + "".join(chr(97 + int(digit)) for digit in str(self._words))
        said = ["yeah", "mm-hm", "yes", "stop", "", fresh, f"{fresh} please", "the parcel", "the parcel stop"]
        return self.rng.choice(said)

    def _event(self):
        rng, t = self.rng, self.t
        score = next(reversed(self.of(cmd.Score)), cmd.Score(t, t, "", "", "speech"))
        return rng.choice(
            [
                *[ev.SoundStarted(t, 0.05), ev.SpeechStarted(t, 0.1), ev.SoundStopped(t, 0.2)] * 2,
                *[ev.Transcript(t, self._text())] * 4,
                ev.Transcript(t, self._text(), final=False),
                ev.BackgroundSpeech(t),
                ev.Evidence(t, score.pause_t, score.text, rng.random()),
                ev.ReplyStarted(t),
                ev.PlaybackStarted(t, interruptible=rng.random() < 0.8),
                ev.WordHeard(t, rng.choice(["the", "parcel", "ready?"])),
                ev.QuestionEnding(t),
                ev.ReplyEnded(t),
                ev.ToolStarted(t, rng.choice("ab"), background=rng.random() < 0.2),
                ev.ToolFinished(t, rng.choice("ab")),
                ev.CandidateLost(t, len(self.of(cmd.Speculate))),
            ]
        )


def count(items):
    return Counter(token for item in items for token in tokens(item.text))


class FinalsOnly(Run):
    def _event(self):
        event = super()._event()
        return ev.Transcript(event.t, event.text) if isinstance(event, ev.Transcript) else event


@seeded
@given(randoms)
def test_every_final_word_ends_in_exactly_one_place(rng):
    run = FinalsOnly(rng)
    run.tell(ev.CallEnded(run.t))
    placed = count(run.of(cmd.Commit, cmd.Backchannel, cmd.Ignore))
    placed.subtract(count(run.of(cmd.TakeBack)))
    assert placed == count(run.of(ev.Transcript))


@seeded
@given(randoms)
def test_interim_results_never_cost_a_final_word(rng):
    run = Run(rng)
    run.tell(ev.CallEnded(run.t))
    finals = count(item for item in run.of(ev.Transcript) if item.final)
    assert set(finals) <= set(count(run.of(cmd.Commit, cmd.Backchannel, cmd.Ignore)))


@seeded
@given(randoms)
def test_sound_alone_destroys_nothing(rng):
    class Wordless(Run):
        def _text(self):
            return ""

    assert {item.reason for item in Wordless(rng).of(cmd.Interrupt)} <= {"stalled", "tool_limit"}


@seeded
@given(randoms)
def test_left_alone_every_state_comes_to_rest(rng):
    run = Run(rng)
    run.wait(200)
    assert run.controller.deadline == math.inf
    assert len(run.of(cmd.StartTurn)) == len(run.of(cmd.Commit, cmd.Abandon))
    assert all(isinstance(last, cmd.Resume | cmd.Interrupt) for last in levels(run)[-1:])
    run.tell(ev.Transcript(run.t, "where is my order"))
    run.wait(20)
    assert run.of(cmd.Commit)[-1].text == "where is my order"


def levels(run):
    return run.of(cmd.Duck, cmd.Pause, cmd.Resume, cmd.Interrupt)


@seeded
@given(randoms)
def test_a_commit_is_taken_back_only_before_a_word_or_a_tool(rng):
    revocable = None
    for item in Run(rng).items:
        if isinstance(item, cmd.TakeBack):
            assert item.text == revocable
        if isinstance(item, cmd.Commit | cmd.TakeBack | ev.WordHeard | ev.ToolStarted):
            revocable = item.text if isinstance(item, cmd.Commit) else None


def test_no_withdrawn_candidate_is_promoted_in_ten_thousand_orders():
    fates = Counter()
    for seed in range(10_000):
        run = Run(random.Random(seed), length=12)
        run.tell(ev.CallEnded(run.t))
        candidate, opened = None, 0
        for item in run.of(cmd.Speculate, cmd.Withdraw, cmd.Commit, cmd.Abandon):
            if isinstance(item, cmd.Speculate):
                opened += 1
                assert candidate is None and opened <= MAX_PER_TURN
                candidate = item
            elif isinstance(item, cmd.Withdraw):
                assert item.generation == candidate.generation
                candidate = None
                fates["withdrawn"] += 1
            else:
                assert getattr(item, "promotes", None) == (candidate and candidate.generation)
                assert candidate is None or same(candidate.text, item.text)
                fates["promoted"] += candidate is not None
                candidate, opened = None, 0
        assert candidate is None
    assert min(fates["withdrawn"], fates["promoted"]) > 500


def test_a_log_replays_to_the_same_commands(tmp_path):
    for seed in range(20):
        run = Run(random.Random(seed), length=80)
        log = eventlog.EventLog(path := tmp_path / f"{seed}.jsonl", Config(), prepares="speech")
        for item in run.items:
            log.write(item)
        log.close()
        logged = eventlog.read(path)
        assert logged.records == run.items
        assert list(logged.replay()) == [item for item in run.items if isinstance(item, cmd.Command)]


def test_state_does_not_grow_with_the_call():
    import pickle

    run = Run(random.Random(0), length=500)
    early = len(pickle.dumps(run.controller))
    for _ in range(5_000):
        run.items.clear()
        run.wait(run.rng.choice(GAPS))
        run.tell(run._event())
    assert len(pickle.dumps(run.controller)) < 1.5 * early


def test_a_faint_word_after_the_agent_is_not_echo_on_a_line_that_never_echoed():
    controller = Controller(Config())
    events = [ev.PlaybackStarted(0.6), ev.WordHeard(1.2, "Hello."), ev.ReplyEnded(1.4), ev.EchoHeard(2.2)]
    events += [ev.Transcript(2.5, "Refund."), ev.Tick(9.0)]
    commands = [command for event in events for command in controller.handle(event)]
    assert [command.text for command in commands if isinstance(command, cmd.Commit)] == ["Refund."]
