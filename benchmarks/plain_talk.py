"""Does the tool LoRA harm plain talk? `python -m benchmarks.plain_talk [LORA]`

The questions were written by a model for this check, and are in no corpus. Turns are split by "|".
"""

import re
import sys
from pathlib import Path
from statistics import fmean

from voicelight.speech.chat import ChatModel
from voicelight.speech.markup import INSTRUCTIONS, MARKUP, as_text
from voicelight_agents.lora import FOLDER, MODEL
from voicelight_agents.tools import CALCULATOR, CLOCK

QUESTIONS = {
    "What is the capital of Japan?": "Tokyo",
    "What's the capital of Australia?": "Canberra",
    "Which river runs through Cairo?": "Nile",
    "Who painted the Mona Lisa?": "Vinci",
    "Who wrote Pride and Prejudice?": "Austen",
    "Who invented the telephone?": "Bell",
    "Who was the first person on the moon?": "Armstrong",
    "What is the largest planet?": "Jupiter",
    "What is the largest ocean?": "Pacific",
    "What is the tallest mountain on Earth?": "Everest",
    "What gas do plants take in?": "carbon|CO2",
    "What is the chemical symbol for gold?": "Au",
    "What language is spoken in Brazil?": "Portuguese",
    "What money do they use in Japan?": "yen",
    "What do bees make?": "honey",
    "What is guacamole made of?": "avocado",
    "What colour do blue and yellow make?": "green",
    "Which organ pumps blood?": "heart",
    "What is the opposite of ancient?": "modern|new",
    "How do you say thank you in Spanish?": "gracias",
    "Tell me about penguins.": "bird",
    "Explain why the sky is blue.": "scatter",
    "Tell me about the history of the printing press.": "Gutenberg",
    "Why do we have tides?": "moon",
    "How many legs does a spider have?": "8|eight",
    "How many days are in a leap year?": "366",
    "How many continents are there?": "7|seven",
    "How many players are on a soccer team?": "11|eleven",
    "When did the Second World War end?": "1945",
    "What date is Christmas?": "25",
    "At what temperature does water boil?": "100|212",
    "What day comes after Monday?": "Tuesday",
    "Can I get 2 large coffees with oat milk?": "coffee|oat",
    "I'd like a table for 4 at 7 o'clock.": "table|reserv|book",
    "My dog is called Biscuit.|What a nice name.|What is my dog called?": "Biscuit",
    "I live in Lisbon.|That is a lovely city.|Which country is that in?": "Portugal",
    "What is the capital of Spain?|Madrid.|And of Italy?": "Rome",
    "Who wrote Oliver Twist?|Charles Dickens.|Where was he from?": "Engl|Brit|Portsmouth|London",
    "I'll have a tea.|One tea. Anything else?|No, make it a lemonade.": "lemonade",
    "My room is 214.|Thank you.|Which room did I say?": "214",
}


def measure(name, model, tools):
    chats = []
    for turns in QUESTIONS:
        said = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns.split("|"))]
        chats.append(as_text([{"role": "system", "content": INSTRUCTIONS}, *said], tools))
    replies = model.reply(chats[:20]) + model.reply(chats[20:])
    wrong = {
        question: reply
        for (question, answer), reply in zip(QUESTIONS.items(), replies, strict=True)
        if MARKUP.search(reply) or not re.search(rf"\b(?:{answer})", reply, re.IGNORECASE)
    }
    calls, words = sum(bool(MARKUP.search(r)) for r in replies), fmean(len(r.split()) for r in replies)
    print(
        f"{name}: {len(replies) - len(wrong)} of {len(replies)} right, {calls} calls, {words:.0f} words each"
    )
    for question, reply in wrong.items():
        print(f"    {question} -> {reply!r}")


if __name__ == "__main__":
    lora = Path(sys.argv[1]) if sys.argv[1:] else FOLDER
    measure("No LoRA, no tools", ChatModel(MODEL), [])
    measure("LoRA and tools", ChatModel(MODEL, lora=lora), [CALCULATOR.schema, CLOCK.schema])
