"""Model-written talk that looks as if it needed a tool, and does not. CLINC150 has little of it."""

import random

from num2words import num2words

NAMES = ["Maria", "Tom", "Aisha", "Chen", "Oliver", "Sofia", "Ravi", "Hannah", "Pepper", "Max", "Yusuf"]
NAMED = ["sister", "son", "cat", "doctor", "neighbour", "boss", "horse", "teacher"]
NUMBERED = ["order number", "seat", "flight", "locker", "house number", "ticket", "extension", "gate"]
GOODS = ["pizzas", "tickets", "bottles of water", "bagels", "stamps", "small salads", "towels", "burgers"]
VISITS = ["a haircut", "a taxi", "an appointment", "a tennis court", "a delivery", "a wake-up call"]
FACTS = {
    "How many hours are in a day?": "There are 24 hours in a day.",
    "How many weeks are there in a year?": "There are 52 weeks in a year.",
    "How many days does April have?": "April has 30 days.",
    "How many seconds are in a minute?": "There are 60 seconds in a minute.",
    "How many sides does a square have?": "A square has four sides.",
    "How many strings does a violin have?": "A violin has four strings.",
    "How many states are in the US?": "There are 50 states.",
    "How long is a marathon?": "A marathon is about 26 miles, or 42 kilometres.",
    "How far away is the sun?": "The sun is about 93 million miles away.",
    "When did the Titanic sink?": "The Titanic sank in 1912.",
    "What year did the Berlin Wall fall?": "It fell in 1989.",
    "When is Halloween?": "Halloween is on October 31.",
    "What day is Thanksgiving?": "It is the fourth Thursday of November.",
    "Which month comes before June?": "May comes before June.",
    "What is the best time to visit Rome?": "Spring and autumn are best, as they are mild.",
    "What time do owls hunt?": "Most owls hunt at night.",
    "What is a prime number?": "It is a number that only one and itself divide.",
    "Why do we have time zones?": "The Earth turns, so the sun rises at different times in different places.",
    "What happened in 1066?": "The Normans invaded England.",
    "What is London famous for?": "It is famous for Big Ben, its museums and its theatres.",
}


def exchanges(rng: random.Random) -> list[tuple[str, str]]:
    """What the caller says, and the answer, for one or two turns."""
    count = rng.randint(2, 9)
    said = rng.choice([str(count), num2words(count)])
    match rng.choice(["fact", "fact", "order", "booking", "name", "number"]):
        case "fact":
            return rng.sample(list(FACTS.items()), rng.randint(1, 2))
        case "order":
            ask, goods = rng.choice(["Could I have", "I'll take", "I need", "Get me"]), rng.choice(GOODS)
            first = f"{ask} {said} {goods}, please.", f"Of course, {said} {goods}. Anything else?"
            again = "How many did I ask for?", f"You asked for {said} {goods}."
            change = f"Make that {count + 1}.", f"Sure, {count + 1} {goods}."
            return [first, *rng.choice([[], [again], [change]])]
        case "booking":
            visit, time = rng.choice(VISITS), f"{count}{rng.choice([' PM', ':30', ' in the morning'])}"
            ask = f"{rng.choice(['I want', 'Book me', 'I would like'])} {visit} at {time}."
            again = rng.choice(["What time did I say?", "When was that again?"]), f"You said {time}."
            return [(ask, f"Sure, {visit} at {time}. Anything else?"), *rng.choice([[], [again]])]
        case "name":
            thing, value = f"{rng.choice(NAMED)}'s name", rng.choice(NAMES)
        case _:
            thing, value = rng.choice(NUMBERED), str(rng.randint(2, 999))
    again_text = rng.choice(["What is my {}?", "What was my {} again?", "Remind me of my {}."]).format(thing)
    noted = rng.choice(["Got it.", "Thanks, I have noted that.", "Good to know."])
    return [(f"My {thing} is {value}.", noted), (again_text, f"Your {thing} is {value}.")]
