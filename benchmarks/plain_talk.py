"""Does the tool LoRA harm plain talk? `python -m benchmarks.plain_talk [LORA]`

The questions were written by a model for this check, and are in no corpus. Failures on DEV shaped the
corpus, and TEST was left unseen. Turns are split by "|".
"""

import re
import sys
from pathlib import Path
from statistics import fmean

from voicelight.speech.chat import ChatModel
from voicelight.speech.markup import INSTRUCTIONS, MARKUP, as_text
from voicelight_agents.lora import FOLDER, MODEL
from voicelight_agents.tools import CALCULATOR, CLOCK

DEV = {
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
TEST = {
    "What is the capital of Canada?": "Ottawa",
    "Which country is Machu Picchu in?": "Peru",
    "Who composed the Moonlight Sonata?": "Beethoven",
    "Who came up with the theory of relativity?": "Einstein",
    "Which planet has the famous rings?": "Saturn",
    "What is the fastest land animal?": "cheetah",
    "What is tofu made from?": "soy",
    "What's a baby kangaroo called?": "joey",
    "How do you say good night in German?": "Nacht",
    "Tell me about volcanoes.": "lava|magma|erupt",
    "Explain how rain forms.": "cloud|vapor|condens",
    "Give me another word for happy.": "joy|glad|cheer|content|delight",
    "How many wheels does a tricycle have?": "3|three",
    "How many letters are in the alphabet?": "26|twenty",
    "How many months make a year?": "12|twelve",
    "When did Columbus reach America?": "1492",
    "What date is Valentine's Day?": "14",
    "Which season follows winter?": "spring",
    "Who was the 16th president of the United States?": "Lincoln",
    "What was Apollo 11?": "moon|lunar",
    "We'd love 3 scoops of vanilla.": "scoop|vanilla",
    "Put me down for the 9 o'clock yoga class.": "yoga|class",
    "I turned 40 last week.": "birthday|congrat|40",
    "I've been running 5 miles every day.": "run|mile|great",
    "I drive a green Volvo.|That's a solid car.|What colour is my car?": "green",
    "I'm allergic to peanuts.|I'll remember that.|What can't I eat?": "peanut",
    "We have 3 children.|How lovely.|How many kids do we have?": "3|three",
    "The meeting is on Friday.|Understood.|Sorry, which day is it on?": "Friday",
    "What's the capital of Germany?|Berlin.|What language do they speak there?": "German",
    "Who wrote 1984?|George Orwell.|Name another of his books.": "Animal Farm|Homage|Wigan|Burmese",
}


def measure(name, model, tools, questions):
    chats = []
    for turns in questions:
        said = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns.split("|"))]
        chats.append(as_text([{"role": "system", "content": INSTRUCTIONS}, *said], tools))
    replies = model.reply(chats[:20]) + model.reply(chats[20:])
    wrong = {
        question: reply
        for (question, answer), reply in zip(questions.items(), replies, strict=True)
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
    for name, folder, tools in (("no LoRA", None, []), ("LoRA", lora, [CALCULATOR.schema, CLOCK.schema])):
        model = ChatModel(MODEL, lora=folder)
        measure(f"Dev, {name}", model, tools, DEV)
        measure(f"Test, {name}", model, tools, TEST)
