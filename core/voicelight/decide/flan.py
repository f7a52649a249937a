"""The prompt for Flan-T5. Its encoder reads both ways, so every question gets a row of its own."""

from tokenizers import Tokenizer

from voicelight.decide.engine import LETTERS, Ask, Job, one_token

LONGEST_TRANSCRIPT = 2_048  # tokens
CONTEXT_TOKENS = 192  # only the end of a longer context is read


class FlanPrompt:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self._end = tokenizer.encode("").ids

    def prefix(self, job: Job) -> tuple[list[int], list[int]]:
        """The tokens before the audio, and those between it and the question."""
        before = self.encode(job.context)[-CONTEXT_TOKENS:] + self.encode("The caller said:")
        after = [] if job.text is None else self.encode(f'"{job.text}"')
        if job.audio is not None:
            opening, *_, closing = self.encode('"word"')
            before, after = [*before, opening], [closing, *after]
        if len(after) > LONGEST_TRANSCRIPT:
            raise ValueError(f"the transcript has {len(after)} tokens; this model reads {LONGEST_TRANSCRIPT}")
        return before, after

    def suffix(self, ask: Ask) -> list[int]:
        if ask.kind == "yes_no":
            # Worded as the inference tasks that Flan was tuned on, whose options come in one order.
            text = f"Can we infer the following? {ask.text} OPTIONS: - yes - no"
        elif _self_labelled(ask):
            text = f"{ask.text} OPTIONS: - {' - '.join(ask.options)}"
        else:
            text = " ".join([ask.text, *map("{}. {}".format, LETTERS, ask.options)]).replace("_", " ")
        return [*self.encode(text), *self._end]

    def labels(self, ask: Ask) -> list[int]:
        labels = ask.options if _self_labelled(ask) else LETTERS[: len(ask.options)]
        return [one_token(label, self.encode(label)) for label in labels]

    def encode(self, text: str) -> list[int]:
        # Every control token starts with "<", which is not otherwise in T5's vocabulary.
        plain = self.tokenizer.normalizer.normalize_str(text).replace("<", " ").strip()
        return list(self.tokenizer.encode(plain, add_special_tokens=False).ids) if plain else []


def _self_labelled(ask: Ask) -> bool:
    numbers = tuple(str(level + 1) for level in range(len(ask.options)))
    return ask.kind == "yes_no" or (ask.kind == "score" and ask.options == numbers)
