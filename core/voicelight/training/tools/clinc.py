"""Dialogues around CLINC150's requests, for want of a strong teacher.

People wrote the requests. Rules and templates write the calls and what is said around them, and the teacher
writes only plain talk and simulated search results.
"""

import random
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from num2words import num2words

from voicelight.speech.markup import Call
from voicelight.training.jsonl import read_rows
from voicelight.training.tools import everyday, labels
from voicelight.training.tools.corpus import Draft
from voicelight.training.tools.dialogue import Assistant, Split, messages
from voicelight.training.tools.teachers import Unusable

INTENTS = {
    "sum": "calculator",
    "time": "time",
    "date": "date",
    "fact": "weather exchange_rate travel_alert calories restaurant_reviews",
    "trivia": "oos",
    # The last two lines' hold numbers or speak of time, yet no tool helps with them.
    "talk": "greeting goodbye thank_you yes no maybe tell_joke are_you_a_bot what_is_your_name fun_fact "
    "what_are_your_hobbies meaning_of_life definition translate meal_suggestion ingredient_substitution "
    "travel_suggestion improve_credit_score recipe cancel repeat order play_music who_made_you jump_start "
    "cook_time food_last timer alarm restaurant_reservation transfer book_hotel oil_change_when "
    "measurement_conversion how_old_are_you change_user_name shopping_list_update spelling",
}
TOPICS = {intent: topic for topic, intents in INTENTS.items() for intent in intents.split()}
WHO_OR_WHEN = re.compile(r"(?:who|when) (?:is|was|were|did|won|invented) ")
OTHER_DAY = re.compile(r"tomorrow|yesterday|next|days|week|will|\d")
BRIDGES = {
    "calculate": ["Let me work that out.", "Let me calculate that.", "One moment, I'll work it out."],
    "get_time": ["Let me check.", "Let me check the clock.", "One moment, I'll check."],
    "search": ["Let me look that up.", "Let me find out.", "One moment, I'll look it up."],
}
CORRECTIONS = [
    "No, I meant {new}.",
    "Sorry, {new}, not {old}.",
    "Actually, make that {new}.",
    "I said {new}.",
]
FOLLOW_UPS = {"Now divide that by": "/", "And times": "*", "Add": "+", "What's that minus": "-"}


@dataclass(frozen=True, slots=True)
class Request:
    """`value` is the argument, or None if the rules cannot tell. `detail` is a part that can be corrected."""

    topic: str
    text: str
    value: str | None
    detail: str = ""

    @property
    def call(self) -> Call:
        tools = {"sum": ("calculate", "expression"), "fact": ("search", "query")}
        name, argument = tools.get(self.topic, ("get_time", "zone"))
        return Call(name, {argument: self.value} if self.value else {})


class Clinc:
    """`path` holds JSON lines of `text`, `intent` and `split`, and may be gzipped."""

    source = "CLINC150 (Larson et al., CC BY 3.0), labelled by rules, and model-written everyday talk"

    def __init__(self, path: Path) -> None:
        try:
            rows = [(row["text"], row["intent"], row["split"]) for row in read_rows(path)]
        except (KeyError, ValueError):
            raise ValueError(f"{path} must hold JSON lines of text, intent and split") from None
        trained = {labels.wording(text) for text, _, split in rows if split == "train"}
        self.requests: dict[tuple[Split, str], list[str]] = defaultdict(list)
        for text, intent, split in rows:
            if (topic := _topic(text, intent)) and (split == "train" or labels.wording(text) not in trained):
                self.requests[split, topic].append(text)

    async def write(self, draft: Draft) -> None:
        if missing := BRIDGES.keys() - {tool.name for tool in draft.tools}:
            raise ValueError(f"CLINC150's requests need the agents' tools; {min(missing)} is missing")
        rng = draft.rng
        # The agent has search only when it is given an address, so the model must heed what is offered.
        topics = ["sum"] * 5 + ["time"] * 3 + ["date"] + ["fact"] * 5
        talk = ["talk"]
        if rng.random() < 0.6:
            talk = ["talk"] * 4 + ["trivia"] * 2 + ["fact"]
            draft.tools = [tool for tool in draft.tools if tool.name != "search"]
            topics = [topic for topic in topics if topic != "fact"]
        if draft.kind == "plain":
            await self._talk(draft, rng.choice(talk))
        elif draft.kind == "call":
            await _serve(draft, self._request(draft, topics, labelled=draft.split == "train"))
        elif draft.kind == "sequential":
            first, second = (self._request(draft, ["sum", "sum", "time"]) for _ in range(2))
            draft.hear(_transcribed(f"{first.text}, and {second.text}", rng))
            answer = await _answer(draft, first)
            draft.say(await _answer(draft, second, f"{answer} Now the other one."))
        elif draft.kind == "correction":
            await self._correct(draft)
        else:
            for needs_tool in rng.choice(
                [(False, True), (True, False), (True, False), (True, True), (False, False)]
            ):
                if needs_tool:
                    await _serve(draft, self._request(draft, topics))
                else:
                    await self._talk(draft, rng.choice(talk))

    def _pick(self, draft: Draft, topic: str) -> str:
        if not self.requests[draft.split, topic]:
            raise ValueError(f"the {draft.split} split has no requests for: {INTENTS[topic]}")
        return draft.rng.choice(self.requests[draft.split, topic])

    def _request(self, draft: Draft, topics: list[str], *, labelled: bool = True) -> Request:
        topic = draft.rng.choice(topics)
        for _ in range(100):
            text = self._pick(draft, topic)
            request = _vary(topic, text, draft.rng) if draft.split == "train" else _label(topic, text)
            if request.value or not labelled:
                return request
        raise Unusable(f"the rules can label no {topic} request")

    async def _talk(self, draft: Draft, topic: str) -> None:
        if draft.split == "train" and draft.rng.random() < 0.5:
            for text, answer in everyday.exchanges(draft.rng):
                draft.hear(text)
                draft.say(answer)
            return
        draft.hear(_transcribed(self._pick(draft, topic), draft.rng))
        # The teacher may be a model that knows no tools, so it reads only the talk.
        talk = [step for step in draft.steps if step.role != "tool" and not getattr(step, "call", None)]
        draft.say((await draft.teacher.reply(messages(draft.instructions, talk))).speech)

    async def _correct(self, draft: Draft) -> None:
        rng = draft.rng
        first = self._request(draft, ["sum", "sum", "time"])
        answer = await _serve(draft, first)
        correction, old, new = rng.choice(CORRECTIONS), first.detail, str(rng.randint(2, 99))
        if first.topic == "time":
            new = rng.choice(labels.PLACES)
            text = correction.format(new=new, old=old) if old and rng.random() < 0.6 else f"And in {new}?"
            second = Request("time", text, labels.ZONES[new], new)
        elif (total := labels.NUMBER.search(answer)) and rng.random() < 0.5:
            words, operator = rng.choice(list(FOLLOW_UPS.items()))
            sign = "-" if "minus" in answer else ""
            second = Request("sum", f"{words} {new}.", f"{sign}{total[0]} {operator} {new}")
        else:
            changed = labels.NUMBER.sub(
                lambda n: new if n[0] == old else n[0], labels.with_digits(first.text)
            )
            second = Request("sum", correction.format(new=new, old=old), labels.expression(changed))
        await _serve(draft, second)


def _topic(text: str, intent: str) -> str | None:
    if intent == "oos" and WHO_OR_WHEN.match(text):
        return "fact"
    if intent == "calculator" and not re.search(r"\d", labels.with_digits(text)):
        return "talk"  # "Help me with some math."
    if intent == "date" and OTHER_DAY.search(labels.with_digits(text)):
        return None  # The clock gives only today's date.
    return TOPICS.get(intent)


def _label(topic: str, text: str) -> Request:
    if topic == "sum":
        return Request(
            topic, text, labels.expression(text), labels.NUMBER.findall(labels.with_digits(text))[-1]
        )
    if topic == "fact":
        return Request(topic, text, labels.query(text))
    place = labels.place(text)
    return Request(topic, text, None if place is None else labels.ZONES.get(place, "local"), place or "")


def _vary(topic: str, text: str, rng: random.Random) -> Request:
    """The request with other numbers or another place, so that the model learns to copy and not to recall."""
    if topic == "time" and labels.place(text) in labels.PLACES and "," not in text:
        text = labels.PLACE.sub(rng.choice(labels.PLACES), text)
    if topic != "sum" or "power" in text:
        return _label(topic, text)
    numbers = [
        rng.randint(2, rng.choice([12, 99, 99, 999, 9999]))
        for _ in labels.NUMBER.findall(labels.with_digits(text))
    ]
    if "%" in text or "percent" in text:
        numbers[0] = rng.randint(2, 95)
    elif "divide" in text and rng.random() < 0.1:
        numbers[-1] = 0  # So that the model meets errors.
    spell = rng.random() < 0.25 and not re.search(r"[-+%$*]| x ", text)
    written = iter(num2words(n).replace(",", "") if spell else str(n) for n in numbers)
    return _label(topic, labels.NUMBER.sub(lambda _: next(written), labels.with_digits(text)))


def _transcribed(text: str, rng: random.Random) -> str:
    """CLINC150 is in lower case without stops. Most recognisers write both."""
    if text[0].isupper() or rng.random() < 0.25:
        return text
    asks = re.match(r"(?:wh|how|can|could|would|will|do|is|are)", text)
    return re.sub(r"\bi\b", "I", text[0].upper() + text[1:]) + ("?" if asks else ".")


async def _serve(draft: Draft, request: Request) -> str:
    draft.hear(_transcribed(request.text, draft.rng))
    if not request.value:
        draft.steps.append(Assistant(speech=BRIDGES[request.call.name][0], call=request.call))
        draft.partial = True
        return ""
    answer = await _answer(draft, request)
    draft.say(answer)
    return answer


async def _answer(draft: Draft, request: Request, bridge: str = "") -> str:
    """Makes the request's call, and returns what to say of its result."""
    value = await draft.call(bridge or draft.rng.choice(BRIDGES[request.call.name]), request.call)
    if "error" in value:
        return f"Sorry, {value['error'].partition(';')[0]}."
    result: str = value["result"]
    if request.topic == "sum":
        places = 2 if abs(float(result)) >= 0.1 else 5
        rounded = f"{float(result):.{places}f}".rstrip("0") if "." in result else result
        about = "about " if float(rounded) != float(result) else ""
        return f"That's {about}{re.sub('^-', 'minus ', rounded.rstrip('.'))}."
    if request.topic == "fact":
        return re.split(r"(?<=[a-z]{3}[.!?]) ", result)[0]
    clock, _, day = result.partition(" on ")
    if request.topic == "date":
        return f"It's {day.rpartition(',')[0]}."
    return f"It's {clock} in {request.detail}." if request.detail in labels.PLACES else f"It's {clock}."
