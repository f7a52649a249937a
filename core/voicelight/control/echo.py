"""Takes the agent's own words out of a transcript, on a line where both sound and words show an echo."""

import math
from collections.abc import Sequence
from difflib import Match, SequenceMatcher
from itertools import pairwise

from voicelight.control import events as ev
from voicelight.control import words
from voicelight.control.agent import Agent
from voicelight.control.caller import LATEST_TRANSCRIPT_S, Burst, Caller

# The STT is shown to transcribe the echo by most of an utterance's words. With no voice behind them, it
# is by this many, by the utterance's opening, or by two that come back too soon to be an answer.
PROOF_SHARE, PROOF_WORDS = 0.7, 4
OPENING_S, OPENING_WITHIN_S, TOO_SOON_S = 1.0, 2.0, 1.2
LONGEST_UNHEARD_S = 600.0  # noise hides an echo from us sooner than from an STT
MOST_MISHEARD = 3  # words in a row
LONGEST_WORD_S = 0.6
MOST_WORDS_A_SECOND = 5
COVERS_S = 0.1  # a voice covers a word whose echo began no longer than this before it
REPEATED_SHARE = 0.7


class Echo:
    def __init__(self, agent: Agent, caller: Caller) -> None:
        self._agent, self._caller = agent, caller
        self._heard = ev.EchoHeard(-math.inf)
        self.transcribed = False
        """Whether this STT writes the echo down."""
        self._shown_t = math.inf  # by an interim, which counts until its final
        self._returned_t = -math.inf  # each word comes back once, and those up to here have

    def see(self, event: ev.Event) -> None:
        if isinstance(event, ev.EchoHeard):
            self._heard = event

    def split(self, transcript: ev.Transcript, voice: Burst | None) -> tuple[str, str]:
        """The caller's words and the echo. `voice` is the caller's speech behind the transcript, if any."""
        written, played = words.split(transcript.text), self._unreturned(transcript.t, voice)
        runs = _shared(written, played)
        if voice and voice.start_t < self._shown_t < math.inf:
            self._shown_t = math.inf  # that interim came before its voice was known
        if runs and self._proves(runs, played, transcript.t, voice):
            self._shown_t = min(self._shown_t, transcript.t)
        proven = self.transcribed or self._shown_t < math.inf
        self.transcribed |= proven and transcript.final
        # Words that match nothing are misheard echo only if the caller cannot have said them.
        misheard = self._caller.quiet_t < transcript.t - LATEST_TRANSCRIPT_S < self._heard.t
        echoed: set[int] = set()
        if proven and played and (runs or misheard):
            echoed = (
                self._around_voice(runs, len(written), played, voice)
                if voice
                else _unless_long(runs, len(written), played)
            )
        if voice and len(echoed) == len(written):  # though the voice must have said something
            matched = {i for run in runs for i in range(run.a, run.a + run.size)}
            echoed = set() if _may_have_said(voice, len(written), transcript.t) else matched
        if transcript.final and (returned := [run for run in runs if run.a in echoed]):
            self._returned_t = played[returned[-1].b + returned[-1].size - 1].t
        if transcript.final and voice and len(echoed) < len(written):
            self._returned_t = max(self._returned_t, min(voice.end_t, transcript.t) - self._heard.delay_s)
        own = "".join(word for i, word in enumerate(written) if i not in echoed)
        return own.strip(), "".join(written[i] for i in sorted(echoed)).strip()

    def _unreturned(self, t: float, voice: Burst | None) -> list[ev.WordHeard]:
        """The words whose echo was heard, and not under the voice: those may just as well be the caller's."""
        found, before_t = [], -math.inf
        until_t = self._heard.t + (LATEST_TRANSCRIPT_S if voice else LONGEST_UNHEARD_S)
        for heard in self._agent.words_since(self._returned_t):
            echo_t = max(before_t, heard.t - LONGEST_WORD_S) + self._heard.delay_s
            covered = voice and voice.start_t - COVERS_S < echo_t < voice.end_t - COVERS_S
            found += [heard] if not covered and heard.t < until_t else []
            before_t = heard.t
        return found if found and found[-1].t > (voice.start_t if voice else t) - LATEST_TRANSCRIPT_S else []

    def _proves(self, runs: list[Match], played: list[ev.WordHeard], t: float, voice: Burst | None) -> bool:
        count, first_t, started_t = sum(run.size for run in runs), played[runs[0].b].t, self._agent.started_t
        said = sum(not voice or heard.t < voice.start_t for heard in self._agent.words_since(started_t))
        most = first_t > started_t and count > max(1, PROOF_SHARE * said)
        opening = t - OPENING_WITHIN_S < first_t < started_t + OPENING_S
        return most or (not voice and (opening or count >= (2 if t - first_t < TOO_SOON_S else PROOF_WORDS)))

    def _around_voice(
        self, runs: list[Match], count: int, played: list[ev.WordHeard], voice: Burst
    ) -> set[int]:
        """The stretches at either end that are mostly the agent's words, from before and after the voice."""
        # An echo is written from its beginning, whereas an answer picks some words out.
        beginnings = 0, sum(heard.t <= self._agent.started_t for heard in played)
        whole = any(abs(run.b - first - run.a) < run.size for run in runs[:1] for first in beginnings)
        head = tail = 0
        for i, run in enumerate(runs if whole else []):
            mostly = 2 * sum(r.size for r in runs[: i + 1]) > run.a + run.size
            if mostly and run.a - head < run.size + (run.size > 1):
                head = run.a + run.size
        if runs and runs[-1].size > 1 and runs[-1].a + runs[-1].size == count:
            tail = runs[-1].size if played[runs[-1].b].t > voice.start_t else 0
        echoed = {*range(head), *range(count - tail, count)}
        for before, run in pairwise(runs):  # what stands where the voice was heard is the caller's
            from_t, to_t = played[before.b + before.size - 1].t, played[run.b].t + self._heard.delay_s
            if from_t < voice.end_t and to_t > voice.start_t:
                echoed -= set(range(before.a + before.size, run.a))
        return echoed

    def may_be(self, text: str, voice: Burst) -> bool:
        """Whether these words repeat the agent's, as an echo that has only just begun would."""
        written = words.split(text)
        runs = _shared(written, self._agent.words_since(voice.start_t - OPENING_S))
        return sum(run.size for run in runs) >= REPEATED_SHARE * len(written)


def _shared(written: Sequence[str], played: Sequence[ev.WordHeard]) -> list[Match]:
    ours, theirs = [words.tokens(word) for word in written], [words.tokens(heard.word) for heard in played]
    return SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()[:-1]


def _unless_long(runs: list[Match], count: int, played: list[ev.WordHeard]) -> set[int]:
    """With no voice behind them, a few words in the place of played ones are misheard echo."""
    echoed: set[int] = set()
    start = played_start = 0
    broken_off = not words.ends_sentence(played[-1].word)  # so part of another word has played
    for run in [*runs, Match(count, len(played) + broken_off, 0)]:
        misheard = run.a - start <= min(MOST_MISHEARD, run.b - played_start)
        echoed.update(range(start if misheard else run.a, run.a + run.size))
        start, played_start = run.a + run.size, run.b + run.size
    return echoed


def _may_have_said(voice: Burst, count: int, t: float) -> bool:
    return voice.end_t < t and count <= MOST_WORDS_A_SECOND * (voice.end_t - voice.start_t)
