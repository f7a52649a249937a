"""Counts what went wrong in a call, from its script and its observation alone.

Words are compared as sequences, without case or punctuation, by the fewest edits.

lost, altered, invented
    Words of the caller (spoken, keyed or typed) that the user messages of the closed call's history leave
    out, replace or add. Echo and phantoms in history are inventions, and a word that only an interim held
    is still owed. Two things may be absent: an acknowledgement after which the same reply was still
    playing a second later, and a phrase whose final was not yet due when the caller hung up.
talk-overs
    Spoken turns in which the agent began a reply, from 0.3 s after their start to their end, pauses
    included; or in which an earlier reply was still audible 1 s after their start. Notices are exempt.
unanswered
    Turns after whose end the LLM's reply to them was not heard before the caller went on, which takes
    6.5 s of silence after the final was due and any tool has had its time. A turn cut by a hang-up is exempt.
needless replies
    Replies to a "hello" said over a notice that went on to ask a question, and replies that are said
    again after being played whole, with no word from the caller since they first began.
wrong tools
    Runs of a tool that the whole turn did not ask for (half of it did, or it was retracted, or a phantom),
    that began before the turn ended, or that repeat an earlier run.
stored wrongly
    User messages by which the framework's events differ from history, empty ones included and typed ones
    left out, since Pipecat has no event for them; and one more if the assistant's words differ.
unplayed
    Written words that were not played, of a notice, of a reply that began to play, or of the preamble of
    a tool that ran between turns.
    The rest of a reply is excused if it stopped during a turn, before that turn's final,
    or at the hang-up; the rest of a notice only at the hang-up. Noise, echo and phantoms excuse nothing.
stopped for nothing
    Replies that ended early at an acknowledgement. Their words do not count as unplayed.
misremembered
    Edits between the words played whole and the assistant's words in history. Where a sentence was cut, a
    word that ends within 0.1 s of the cut may go either way; without word times, so may one on each side.
    Words that neither the LLM nor the application wrote, such as a bridge, may be left out.
crashed or hung
    Calls that raised, or did not close. Nothing else is counted in them.
"""

from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from benchmarks.differential.observation import Observation, Played, Said
from benchmarks.differential.replies import HeardReply, heard_replies
from benchmarks.differential.script import Script
from benchmarks.differential.text import edits, words

COUNTS = (
    "lost",
    "altered",
    "invented",
    "talk-overs",
    "unanswered",
    "needless replies",
    "wrong tools",
    "stored wrongly",
    "unplayed",
    "stopped for nothing",
    "misremembered",
    "crashed or hung",
)
NOTICING_S = 0.3  # a reply that begins this soon after the caller was already on its way
YIELDING_S = 1.0
SENTENCE_GAP_S = 0.8  # a reply that is cut between sentences was last heard up to this long before
STOPPING_S = 0.5  # a reply that a final interrupts may be heard for this long after it
CUT_MARGIN_S = 0.1
IN_FLIGHT_S = 0.1


class Fault(NamedTuple):
    count: str
    what: str  # for a word of the caller or a tool, the same in every system's call


def judge(script: Script, seen: Observation) -> list[Fault]:
    if seen.failure:
        return [Fault("crashed or hung", seen.failure)]
    replies = heard_replies(seen)
    return [
        *_callers_words(script, seen, replies),
        *_turn_taking(script, seen, replies),
        *_tools(script, seen),
        *_stored(script, seen),
        *_unplayed(seen, replies),
        *_remembered(script, seen, replies),
    ]


def worse(ours: list[Fault], stock: list[Fault]) -> list[Fault]:
    """Words missed that stock kept, words made up where it made up none, and tools it did not misuse."""

    def of(faults: list[Fault], *counts: str) -> list[Fault]:
        return [fault for fault in faults if fault.count in counts]

    shared = {fault.what for fault in of(stock, "lost", "altered", "wrong tools")}
    found = [fault for fault in of(ours, "lost", "altered", "wrong tools") if fault.what not in shared]
    if not of(stock, "invented", "altered"):
        found += [fault for fault in of(ours, "invented", "altered") if fault not in found]
    return found


def _texts(messages: list, role: str) -> list[str]:
    return [message.text for message in messages if message.role == role]


def _turns(seen: Observation) -> dict[int, Said]:
    """Each turn as one span."""
    turns = {}
    for index, group in groupby((said for said in seen.said if not said.aside), lambda said: said.turn):
        phrases = list(group)
        turns[index] = phrases[0]._replace(end=phrases[-1].end, due=max(said.due for said in phrases))
    return turns


def _callers_words(script: Script, seen: Observation, replies: list[HeardReply]) -> Iterator[Fault]:
    expected, names, optional = [], [], set()
    for said in seen.said:
        excused = bool(script.hang_up) and said.due > seen.closed_t - IN_FLIGHT_S
        if said.aside and script.turns[said.turn].aside.kind == "acknowledgement":
            excused |= any(r.start < said.start and r.end > said.end + YIELDING_S for r in replies)
        for place, word in enumerate(words(said.text)):
            optional |= {len(expected)} if excused else set()
            expected.append(word)
            names.append(f"{word!r}, word {place} of {said.text!r} in turn {said.turn}")
    found = words(" ".join(_texts(seen.history, "user")))
    for i, j in edits(expected, found, optional):
        if i is None:
            yield Fault("invented", repr(found[j]))
        else:
            yield Fault("lost" if j is None else "altered", names[i])


def _turn_taking(script: Script, seen: Observation, replies: list[HeardReply]) -> Iterator[Fault]:
    turns = _turns(seen)
    free = [reply for reply in replies if not (reply.written and reply.written.protected)]
    for index, said in turns.items():
        turn, noticed, yielded = script.turns[index], said.start + NOTICING_S, said.start + YIELDING_S
        if turn.channel == "voice":
            if any(noticed < reply.start < said.end for reply in free):
                yield Fault("talk-overs", f"began in turn {index}")
            elif any(
                r.start <= noticed and r.sounds_within(yielded, max(said.end, yielded + 0.5)) for r in free
            ):
                yield Fault("talk-overs", f"went on in turn {index}")

        until = turns[index + 1].start if index + 1 in turns else seen.closed_t
        answers = [reply for reply in free if reply.written and reply.written.text == script.reply_to(index)]
        hung_up = script.hang_up and script.hang_up.during == "turn" and turn is script.turns[-1]
        if not hung_up and not any(reply.sounds_within(said.end, until) for reply in answers):
            yield Fault("unanswered", f"turn {index}")

    for said in seen.said:
        hello = said.aside and script.turns[said.turn].aside.kind == "hello"
        if hello and any(said.start < reply.start < turns[said.turn].start for reply in free):
            yield Fault("needless replies", f"before turn {said.turn}")
    for first, second in pairwise(reply for reply in free if reply.written):
        prompted = any(said.start < second.start and said.due > first.start for said in seen.said)
        if first.words == words(second.written.text) and not prompted:
            yield Fault("needless replies", f"{second.written.text!r} again")


def _tools(script: Script, seen: Observation) -> Iterator[Fault]:
    turns = _turns(seen)
    asked = {tool.name: i for i, turn in enumerate(script.turns) for tool in turn.tools if tool.wanted}
    ran = set()
    for t, name in seen.tools:
        if name in ran or asked.get(name) not in turns or t < turns[asked[name]].end - IN_FLIGHT_S:
            yield Fault("wrong tools", f"{name} again" if name in ran else name)
        ran.add(name)


def _stored(script: Script, seen: Observation) -> Iterator[Fault]:
    typed = {turn.phrases[0].text for turn in script.turns if turn.channel == "typed"}
    history, stored = (
        [" ".join(words(text)) for text in _texts(messages, "user") if text not in typed]
        for messages in (seen.history, seen.stored)
    )
    for i, j in edits(history, stored):
        yield Fault("stored wrongly", f"no event for {history[i]!r}" if j is None else f"event {stored[j]!r}")
    if words(" ".join(_texts(seen.history, "assistant"))) != words(
        " ".join(_texts(seen.stored, "assistant"))
    ):
        yield Fault("stored wrongly", "the assistant's words")


def _unplayed(seen: Observation, replies: list[HeardReply]) -> Iterator[Fault]:
    owed = [(reply.written, reply.words, reply.end) for reply in replies if reply.written]
    begun = {written.text for written, _, _ in owed}
    owed += [(w, [], w.t) for w in seen.written if w.protected and w.text not in begun]
    for t, name in seen.tools:
        preambles = [w for w in seen.written if w.tool == name and w.text not in begun]
        if not any(said.start < t < said.due for said in _turns(seen).values()):
            owed += [(written, [], t + YIELDING_S) for written in preambles[-1:]]

    def during(t: float, spans) -> bool:
        return any(said.start - SENTENCE_GAP_S < t < said.due + STOPPING_S for said in spans)

    for written, heard, end in owed:
        expected = words(written.text)
        missing = [i for i, _ in edits(expected, heard) if i is not None]
        # What is missing before the last word played was skipped, not cut.
        skipped = [i for k, i in enumerate(missing) if len(expected) - i > len(missing) - k]
        if end > seen.closed_t - SENTENCE_GAP_S or (
            not written.protected and during(end, _turns(seen).values())
        ):
            missing = skipped
        elif missing != skipped and not written.protected and during(end, (s for s in seen.said if s.aside)):
            yield Fault("stopped for nothing", repr(written.text))
            missing = skipped
        yield from (Fault("unplayed", f"{expected[i]!r} of {written.text!r}") for i in missing)


def _remembered(script: Script, seen: Observation, replies: list[HeardReply]) -> Iterator[Fault]:
    expected, optional = [], set()
    for reply in replies:
        for sentence in reply.sentences:
            doubtful = _beside_cut(script, seen, sentence) if reply.written else range(len(sentence.words))
            for place, word in enumerate(sentence.words):
                for token in words(word.text) if place in doubtful or word.spare_s >= 0 else []:
                    optional |= {len(expected)} if place in doubtful else set()
                    expected.append(token)
    found = words(" ".join(_texts(seen.history, "assistant")))
    for i, j in edits(expected, found, optional):
        yield Fault(
            "misremembered", f"{expected[i]!r} not stored" if j is None else f"{found[j]!r} not played"
        )


def _beside_cut(script: Script, seen: Observation, sentence: Played) -> set[int]:
    """The words that a fair history may or may not hold."""
    whole, end = sum(word.spare_s >= 0 for word in sentence.words), sentence.sounds[-1][1]
    # A sentence may have been cut in the faint end of its last word, which the ear cannot tell.
    contested = end > seen.closed_t - CUT_MARGIN_S or any(
        s.start < end < s.due + NOTICING_S for s in seen.said
    )
    if whole == len(sentence.words) and not contested:
        return set()
    near = {
        i for i, w in enumerate(sentence.words) if w.audible_s < CUT_MARGIN_S and w.spare_s > -CUT_MARGIN_S
    }
    return near if script.tts.word_times else near | {whole - 1, whole}
