"""The design's invariants, as far as the controller can see them, over every event in any order.

Each word is unique, so that a lost, repeated or displaced one shows. Invariant 9, that nothing leaves the
process, holds here because the controller has no I/O.
"""

import math
import random
import tempfile
from collections import Counter
from copy import deepcopy
from itertools import count, product
from pathlib import Path
from string import ascii_lowercase
from typing import get_args

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from voicelight import Config
from voicelight.control import commands as cmd
from voicelight.control import events as ev
from voicelight.control.caller import LATEST_TRANSCRIPT_S, WORDLESS_AGAIN_S
from voicelight.control.controller import Controller
from voicelight.control.states import Floor, Reply
from voicelight.control.turn import MOST_CANDIDATES
from voicelight.control.words import same, tokens
from voicelight.observe import eventlog

NAMES = ["".join(letters) for letters in product(ascii_lowercase, repeat=2)]
CONFIG = Config(acknowledgements={f"yes{name}" for name in NAMES}, max_tool_rounds=2)
gaps = st.sampled_from([0.0, 0.02, 0.1, 0.25, 0.6, 1.5, 5.0])
kinds = st.sampled_from(["word", "words", "yes", "stop", "echo", "nothing"])
SEEN = Counter()


class Call(RuleBasedStateMachine):
    @initialize(prepares=st.sampled_from(get_args(ev.Prepared)))
    def start(self, prepares="speech"):
        self.prepares, self.controller = prepares, Controller(CONFIG, prepares=prepares)
        self.t, self.items, self.names = 0.0, [], (NAMES[i % len(NAMES)] for i in count())
        self.said, self.guesses, self.history, self.aside = [], [], [], []
        self.interim = self.candidate = self.revocable = self.voice_t = None
        self.spoke_t = self.quiet_t = self.murmur_t = -math.inf
        self.level, self.candidates, self.ended = cmd.Resume, 0, False

    def tell(self, event):
        commands = self.controller.handle(event)
        self.items += [event, *commands]
        SEEN.update(type(item) for item in (event, *commands))
        assert all(command.t == event.t for command in commands) and self.controller.deadline > event.t
        if isinstance(event, ev.WordHeard | ev.ToolStarted) and self.revocable:
            assert isinstance(commands[0], cmd.Confirm)  # 4 and 6: what was heard or done is never undone
        for command in commands:
            self.check(command)
        states = self.controller.states
        if self.speaking and states.reply is Reply.PREPARING and not self.ended:
            assert self.level is cmd.Pause  # 11
        if self.controller.settled and states.reply is not Reply.PROTECTED and not self.ended:
            assert states.floor is not Floor.TAKEN and not self.speaking  # 6

    def check(self, command):
        match command:
            case cmd.Duck() | cmd.Pause() | cmd.Resume():
                self.level = type(command)
            case cmd.Interrupt(reason=reason):
                self.level = cmd.Resume
                if reason in ("words", "answer", "continuation"):  # 2: sound alone destroys nothing
                    assert self.unplaced or self.guesses or self.of(ev.BargeIn)
            case cmd.Speculate():
                self.candidates += 1
                assert self.candidate is None and self.candidates <= MOST_CANDIDATES
                self.candidate = command
            case cmd.Withdraw():
                assert command.generation == self.candidate.generation
                self.candidate = None
            case cmd.Commit() | cmd.Abandon():  # 3: only the open candidate, and only for these very words
                assert getattr(command, "promotes", None) == (self.candidate and self.candidate.generation)
                assert self.candidate is None or same(self.candidate.text, command.text)
                self.candidate, self.candidates = None, 0
                if isinstance(command, cmd.Commit):
                    assert not self.speaking or command.reason in ("too_long", "call_ended")  # 11
                    self.revocable = command.text
                    self.history.append(command.text)
            case cmd.TakeBack():
                assert command.text == self.revocable == self.history.pop()
                self.revocable = None
            case cmd.Confirm():
                assert self.revocable
                self.revocable = None
            case cmd.Backchannel() | cmd.Ignore():  # 5: each exception needs its own evidence
                proofs = {"echo": ev.EchoHeard, "background": ev.BackgroundSpeech, None: ev.WordHeard}
                assert self.of(proofs[getattr(command, "reason", None)]) and self.of(ev.WordHeard)
                assert isinstance(command, cmd.Ignore) or command.text.startswith("yes")
                self.aside += tokens(command.text)
            case cmd.Respond(ends_bridge=True):  # 12: only a bridge of our own is cut short
                assert isinstance(self.of(cmd.Bridge, ev.PlaybackStarted)[-2], cmd.Bridge)

    @property
    def speaking(self):
        return self.voice_t is not None and self.t < self.run_t + WORDLESS_AGAIN_S

    @property
    def stored(self):
        return list(tokens(" ".join(self.history)))

    @property
    def unplaced(self):
        return Counter(self.said) - Counter(self.stored) - Counter(self.aside)

    def of(self, *kinds):
        return [item for item in self.items if isinstance(item, kinds)]

    def text(self, kind):
        name = next(self.names)
        played = " ".join(heard.word for heard in self.of(ev.WordHeard)[-4:]).replace("?", "")
        texts = {"word": name, "words": f"{name} w{name}", "yes": f"yes{name}", "stop": f"stop s{name}"}
        return texts.get(kind, played if kind == "echo" else "")

    @rule(seconds=gaps)
    def wait(self, seconds):
        end_t = self.t + seconds
        while self.controller.deadline <= end_t:
            self.t = self.controller.deadline
            self.tell(ev.Tick(self.t))
        self.t = end_t
        # No rule misses its time, so a tick that was not asked for finds nothing to do.
        settled = self.controller.settled
        assert self.controller.handle(ev.Tick(self.t)) == [] and self.controller.settled == settled

    @rule(gap=gaps, speech=st.booleans(), faint=st.booleans())
    def sound(self, gap, speech, faint):
        self.wait(gap)
        if speech:
            self.voice_t, self.spoke_t = self.t, math.inf
        if self.t > self.quiet_t + 3:
            self.run_t = self.t - 0.1
        self.quiet_t = math.inf
        self.tell(ev.SpeechStarted(self.t, 0.1, faint) if speech else ev.SoundStarted(self.t, 0.05))

    @rule(gap=gaps)
    def silence(self, gap):
        self.wait(gap)
        self.voice_t, self.spoke_t, self.quiet_t = None, min(self.spoke_t, self.t), min(self.quiet_t, self.t)
        self.tell(ev.SoundStopped(self.t, 0.2))

    @rule(gap=gaps, kind=kinds, final=st.booleans())
    def transcript(self, gap, kind, final):
        self.wait(gap)
        text = self.text(kind)
        if final and not self.ended:
            self.said += tokens(text)
        elif self.t < max(self.spoke_t, self.murmur_t) + LATEST_TRANSCRIPT_S or self.interim == text:
            self.guesses += tokens(text)
        self.interim = None if final else text
        self.tell(ev.Transcript(self.t, text, final))

    @precondition(lambda self: self.interim and self.interim.startswith(("yes", "stop")))
    @rule(gap=gaps)
    def interim_becomes_final(self, gap):
        self.wait(gap)
        text, self.interim = self.interim, None
        self.said += () if self.ended else tokens(text)
        self.tell(ev.Transcript(self.t, text))

    @rule(gap=gaps, length=gaps, kind=kinds, faint=st.booleans())
    def utterance(self, gap, length, kind, faint):
        self.sound(gap, True, faint)
        self.silence(length)
        self.transcript(0.1, kind, True)

    @rule(kind=st.sampled_from(["word", "yes"]))
    def typed(self, kind):
        text, self.interim = self.text(kind), None
        self.said += () if self.ended else tokens(text)
        self.tell(ev.Typed(self.t, text))
        assert not set(tokens(text)) & set(self.aside)

    @rule(gap=gaps, words=st.integers(0, 9), asks=st.booleans(), protected=st.booleans(), crowd=st.booleans())
    def agent_speaks(self, gap, words, asks, protected, crowd):
        self.wait(gap)
        self.tell(ev.PlaybackStarted(self.t, not protected))
        for i in range(words):
            self.wait(0.3)
            if crowd:
                self.tell(ev.BackgroundSpeech(self.t))
            self.tell(ev.WordHeard(self.t, f"a{next(self.names)}" + "?" * (asks and i == words - 1)))

    @rule(gap=gaps)
    def agent_echoes(self, gap):
        self.agent_speaks(gap, 4, False, False, False)
        self.tell(ev.EchoHeard(self.t, 0.2))
        self.transcript(0.6, "echo", True)

    @rule(gap=gaps, p=st.sampled_from([0.01, 0.5, 0.99]), which=st.integers(0, 15), flag=st.booleans())
    def other_event(self, gap, p, which, flag):
        self.wait(gap)
        t, call_id = self.t, f"call {p}"
        score = next(reversed(self.of(cmd.Score)), cmd.Score(t, t, "", "", "speech"))
        event = [
            ev.Evidence(t, score.pause_t, score.text, p),
            ev.BackgroundSpeech(t),
            ev.Murmur(t, 0.3, flag),
            ev.EchoHeard(t, 0.2, flag and self.voice_t is None),
            ev.AudioLagging(t, t - 1 if flag else None),
            ev.BargeIn(t, p),
            ev.ReplyStarted(t),
            ev.ReplyEnded(t),
            ev.ToolsRequested(t),
            ev.ToolStarted(t, call_id, background=flag),
            ev.ToolFinished(t, call_id, flag),
            ev.CandidateLost(t, len(self.of(cmd.Speculate))),
            ev.PresetChanged(t, "eager" if flag else "patient"),
            ev.WaitLimited(t, 2.0) if flag else ev.WaitLimited(t, 0.0, 0.3),
            ev.Expect(t, "yes_no" if flag else "digits"),
            ev.LanguageChanged(t, "es" if flag else "multi"),
        ][which]
        if isinstance(event, ev.Murmur):  # 10: it may have been a voice
            self.murmur_t = t
            self.guesses += tokens(self.interim or "")
        self.tell(event)

    @rule(seconds=gaps, bridged=st.booleans())
    def tool_round(self, seconds, bridged):
        self.tell(ev.ReplyStarted(self.t))
        self.tell(ev.ToolsRequested(self.t))
        self.tell(ev.ToolStarted(self.t, "round"))
        self.tell(ev.ReplyEnded(self.t))
        self.wait(seconds)
        if bridged:
            self.tell(ev.PlaybackStarted(self.t))
        self.tell(ev.ToolFinished(self.t, "round", wants_reply=True))

    @precondition(lambda self: not self.ended and len(self.items) > 80)
    @rule()
    def hang_up(self):
        self.ended = True
        self.tell(ev.CallEnded(self.t))

    def teardown(self):
        if hasattr(self, "controller"):
            self.comes_to_rest()
            if not self.ended:
                self.hang_up()
            self.stores_every_word_once_and_in_order()
            self.replays()

    def comes_to_rest(self):
        """7, and then a turn is still taken."""
        twin = deepcopy(self.controller)
        for _ in range(200):
            if twin.deadline < math.inf:
                twin.handle(ev.Tick(twin.deadline))
        assert twin.deadline == math.inf and twin.states.reply is Reply.IDLE
        assert twin.states.floor is (Floor.CLOSED if self.ended else Floor.FREE)

    def stores_every_word_once_and_in_order(self):
        """5 and 10. An interim with a voice behind it may stand in for a final that never came."""
        assert not self.unplaced
        assert not Counter(self.stored + self.aside) - Counter(self.said) - Counter(self.guesses)
        # Echo repeats the agent's words, and "stop" itself, so those are not unique.
        unique = [word for word, times in Counter(self.said).items() if times == 1 and word not in self.aside]
        kept = [word for word in unique if word not in self.guesses]
        assert [word for word in self.stored if word in kept] == kept

    def replays(self):
        """1: what is decided depends on nothing but the events so far."""
        with tempfile.TemporaryDirectory() as folder:
            log = eventlog.EventLog(path := Path(folder, "call.jsonl"), CONFIG, prepares=self.prepares)
            for item in self.items:
                log.write(item)
            log.close()
            logged = eventlog.read(path)
        assert logged.records == self.items and list(logged.replay()) == self.of(cmd.Command)


def test_the_invariants_hold_for_any_order_of_events():
    Call.TestCase.settings = settings(
        derandomize=True, max_examples=400, stateful_step_count=40, deadline=None, database=None
    )
    Call.TestCase().runTest()
    assert set(SEEN) == {*get_args(ev.Event), *get_args(cmd.Command)}


def size(value, seen):
    if id(value) in seen or isinstance(value, str | type):
        return 0
    seen.add(id(value))
    slots = [getattr(value, name) for name in getattr(value, "__slots__", ())]
    inner = value.values() if isinstance(value, dict) else value if hasattr(value, "__iter__") else slots
    return 1 + sum(size(part, seen) for part in [*inner, *getattr(value, "__dict__", {}).values()])


def test_state_does_not_grow_with_the_call():
    """8."""
    rng, call, sizes = random.Random(0), Call(), []
    call.start()
    for _ in range(12):
        for _ in range(50):
            call.utterance(rng.choice([0.1, 3.0]), 0.6, rng.choice(["words", "yes"]), rng.random() < 0.3)
            call.agent_speaks(1.5, 6, rng.random() < 0.5, rng.random() < 0.2, rng.random() < 0.2)
            call.other_event(0.1, 0.5, rng.randrange(16), rng.random() < 0.5)
        call.items, call.history, call.said = call.items[-200:], call.history[-1:], call.said[-50:]
        sizes.append(size(call.controller, set()))
    assert max(sizes[6:]) < 1.2 * max(sizes[:3])
