"""The prompt for chat models. Its wording is what the released DuplexJev connectors were trained on."""

from functools import lru_cache
from typing import Any

from tokenizers import Tokenizer

from voicelight.decide.engine import LETTERS, Ask, Job, one_token

_MESSAGE = "\ue000"  # stands for the message while the model's template is applied


def turn_text(job: Job) -> tuple[str, str]:
    """The message up to the audio, and from there to the question."""
    before = (f"Context:\n{job.context}\n\n" if job.context else "") + "The user said: "
    if job.audio is None:
        return f"{before}{job.text or ''}", "\n\n"
    return before, f"\n\nTranscript: {job.text}\n\n" if job.text else "\n\n"


def question_text(ask: Ask) -> str:
    options = "\n".join(map("{}. {}".format, LETTERS, ask.options))
    return (
        f"Question: {ask.text}\n\nOptions:\n{options}\n\nAnswer with only the letter of the correct option."
    )


class ChatPrompt:
    """Tokenises the template and the message apart, so that a control token in the message is plain text."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise ValueError(f"{tokenizer.name_or_path} is not a chat model: it has no chat template")
        message = [{"role": "user", "content": _MESSAGE}]
        template = tokenizer.apply_chat_template(
            message, add_generation_prompt=True, tokenize=False, enable_thinking=False
        )
        self._head, self._tail = (
            tokenizer.encode(part, add_special_tokens=False) for part in template.split(_MESSAGE)
        )
        self._plain = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._plain.no_truncation()
        self._controls = self._plain.get_added_tokens_decoder()
        self._letter = lru_cache(lambda letter: one_token(letter, self.encode(letter)))

    def prefix(self, job: Job) -> tuple[list[int], list[int]]:
        """The tokens before the audio, and those between it and the question."""
        before, after = turn_text(job)
        return self._head + self.encode(before), self.encode(after)

    def suffix(self, ask: Ask) -> list[int]:
        return [*self.encode(question_text(ask)), *self._tail]

    def labels(self, ask: Ask) -> list[int]:
        return [self._letter(letter) for letter in LETTERS[: len(ask.options)]]

    def encode(self, text: str) -> list[int]:
        # Some controls, such as Qwen's <think>, are not marked special, so no tokenizer option covers them.
        tokens: list[int] = []
        for token in self._plain.encode(text, add_special_tokens=False).ids:
            spelled = self._controls[token].content if token in self._controls else ""
            if len(spelled) > 1:
                tokens += self.encode(spelled[0]) + self.encode(spelled[1:])
            else:
                tokens.append(token)
        return tokens
