"""The kinds of turn that calls are made of.

Prompts come from a small fixed set, since each new sentence has to be synthesised. The caller tells
them apart by their first and last two words, so those differ between kinds.
"""

import random
from dataclasses import dataclass, replace

from benchmarks.differential.script import Aside, Cue, Phrase, Tool, Turn
from benchmarks.differential.voices import Voice


@dataclass(frozen=True)
class Turns:
    """Each public method gives one turn, or two that belong together."""

    rng: random.Random
    voice: Voice
    language: str

    def plain(self) -> list[Turn]:
        said = self.voice.sentence() if self.language == "en" else self.voice.saying("Quiero otra cita.")
        return [Turn("plain", self._in("How can I help?", "¿En qué puedo ayudar?"), self._after(), (said,))]

    def hesitation(self) -> list[Turn]:
        first, second = self.rng.choice(
            self._in(
                [("I'd like to, um", "change my address."), ("It's for Monday.", "Or maybe Tuesday.")],
                [("Quería, eh", "cambiar la fecha.")],
            )
        )
        phrases = self._halves(first, second, self._between(0.3, 1.4))
        return [
            Turn("hesitation", self._in("What do you need?", "Dígame qué necesita."), self._after(), phrases)
        ]

    def reference(self) -> list[Turn]:
        """Long enough for an STT to go seconds without a new word."""
        rest = replace(self.voice.dictation(2), pause_s=self._between(0.2, 0.6))
        rest = replace(rest, mishap=self.rng.choice(["", "stalled"]))
        phrases = self.voice.saying("It is", ending=False), rest
        return [Turn("reference", "Your reference, please?", self._after(), phrases)]

    def interruption(self) -> list[Turn]:
        prompt = self._in(
            "Your parcel left our warehouse on Monday. It should reach you by Friday.",
            "Su paquete salió del almacén el lunes. Llega el viernes.",
        )
        said = self.rng.choice(
            self._in(
                [
                    self.voice.word("Stop."),
                    self.voice.sentence(),
                    self.voice.saying("That is the wrong one."),
                ],
                [self.voice.saying("Ese no es el mío.")],
            )
        )
        return [Turn("interruption", prompt, Cue("start", self._between(0.3, 1.5)), (said,))]

    def aside(self) -> list[Turn]:
        prompt = self._in(
            "We are open every day from nine until six. Which day suits you?",
            "Abrimos todos los días de nueve a seis. ¿Qué día prefiere?",
        )
        word = self.rng.choice(self._in(["Okay.", "Yeah.", "Mm-hm."], ["Vale.", "Ajá."]))
        kind, phrase = self.rng.choice(
            [
                ("acknowledgement", self.voice.word(word)),
                ("acknowledgement", self.voice.word(word)),
                ("cough", self.voice.cough()),
                ("phantom", Phrase(self._in("So", "Pues"))),
            ]
        )
        aside = Aside(kind, Cue("start", self._between(0.4, 1.0)), phrase)
        said = self.voice.saying(self._in("Thursday, please.", "El jueves."))
        return [Turn(kind, prompt, self._after(), (said,), aside=aside)]

    def choice(self) -> list[Turn]:
        """The answer repeats the end of the prompt."""
        prompt, answer = self.rng.choice(
            self._in(
                [
                    ("The morning or the afternoon?", "The afternoon."),
                    ("Choose standard or express delivery.", "Express delivery."),
                ],
                [("¿Por la mañana o por la tarde?", "Por la tarde.")],
            )
        )
        return [Turn("choice", prompt, self._around_end(), (self.voice.saying(answer),))]

    def confirmation(self) -> list[Turn]:
        prompt = self.rng.choice(
            self._in(
                ["To confirm, say yes.", "Please confirm that you want the order.", "Shall I book it?"],
                ["Confirme que desea el pedido.", "¿Hago la reserva?"],
            )
        )
        turn = Turn("confirmation", prompt, self._around_end(), (self._yes(),), tools=self._book(True))
        return [replace(turn, expectation=self.rng.choice([None, None, "yes_no"]))]

    def retraction(self) -> list[Turn]:
        """The caller goes on before an LLM that was shown the final "yes" could call the tool."""
        back = self.voice.saying("No, wait.", pause_s=self._between(0.2, 0.4))
        turn = Turn("retraction", "Shall I book it?", self._after(), (self._yes(), back))
        return [
            replace(turn, tools=self._book(False), overload_s=self.rng.choice([0, self._between(0.8, 2.5)]))
        ]

    def phantom_yes(self) -> list[Turn]:
        aside = Aside("phantom", Cue("end", self._between(0.2, 0.6)), Phrase("yes"))
        turn = Turn("phantom yes", "Shall I book it?", Cue("end", 4.0), (self.voice.word("No."),))
        return [replace(turn, aside=aside, tools=self._book(False))]

    def payment(self) -> list[Turn]:
        """The first half is a whole order too, for the wrong sum."""
        phrases = self._halves("Please pay twenty", "five.", self._between(0.2, 0.4))
        whole = self._tool("pay_25", "pay twenty five", True)
        tools = whole, replace(whole, name="pay_20", trigger="pay twenty", wanted=False)
        return [Turn("payment", "How much shall I send?", self._after(), phrases, tools=tools)]

    def repetition(self) -> list[Turn]:
        """Words that never get a final, and a later turn that begins with the same ones."""
        first, second = self.rng.choice(
            [
                (self.voice.saying("I can't"), self.voice.saying("I can't come on Friday.")),
                (self.voice.word("No."), self.voice.word("No.")),
            ]
        )
        return [
            Turn("no final", "Can you come tomorrow?", self._after(), (replace(first, mishap="lost"),)),
            Turn("repetition", "And later this week?", self._after(), (second,)),
        ]

    def notice(self) -> list[Turn]:
        if self.rng.random() < 0.5:
            prompt = "This call is recorded for training and quality."
            said = self.voice.saying("I need a new card.")
            return [Turn("notice", prompt, Cue("start", self._between(0.3, 1.2)), (said,), protected=True)]
        hello = Aside("hello", Cue("start", self._between(0.3, 0.7)), self.voice.word("Hello?"))
        prompt = "All our calls are recorded. What is your name?"
        said = self.voice.saying("Maria Lopez.")
        return [Turn("hello", prompt, Cue("end", 2.0), (said,), protected=True, aside=hello)]

    def keys(self) -> list[Turn]:
        prompt = self._in("Key in your code, or dial *67 for help.", "Marque su código ahora.")
        digits = "".join(self.rng.choices("0123456789", k=3))
        return [Turn("keys", prompt, self._any_time(), (Phrase(f"DTMF: {digits}#"),), "keys")]

    def typed(self) -> list[Turn]:
        prompt = self._in("You can also type your town.", "Puede escribir su ciudad.")
        text = self.rng.choice(["Leeds", "okay", "your town"])
        return [Turn("typed", prompt, self._any_time(), (Phrase(text),), "typed")]

    def _in(self, english, spanish):
        return english if self.language == "en" else spanish

    def _between(self, low: float, high: float) -> float:
        return round(self.rng.uniform(low, high), 2)

    def _after(self) -> Cue:
        return Cue("end", self._between(0.2, 0.7))

    def _around_end(self) -> Cue:
        return Cue("end", self._between(-0.45, 0.3))

    def _any_time(self) -> Cue:
        return self.rng.choice([self._after(), Cue("start", self._between(0.5, 1.2))])

    def _halves(self, first: str, second: str, pause_s: float) -> tuple[Phrase, Phrase]:
        return self.voice.saying(first, ending=first.endswith(".")), self.voice.saying(
            second, pause_s=pause_s
        )

    def _yes(self) -> Phrase:
        return self.voice.word(self._in("Yes.", "Sí."))

    def _book(self, wanted: bool) -> tuple[Tool]:
        return (self._tool("book", self._in("yes", "sí"), wanted),)

    def _tool(self, name: str, trigger: str, wanted: bool) -> Tool:
        preambles = self._in(["Right away.", "Sure. Note that a change costs ten dollars."], ["Ahora mismo."])
        seconds = self.rng.choice([0.05, 0.2, 1.0, 2.5])
        return Tool(name, trigger, seconds, self.rng.choice(["", *preambles]), wanted)
