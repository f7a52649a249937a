"""A small chat model on the CPU. The local agent and `voicelight eval tools` both run this one."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import ctranslate2
from tokenizers.decoders import DecodeStream
from transformers import PreTrainedTokenizerFast

from voicelight.speech.converted import converted
from voicelight.speech.markup import MARKUP

Chat = list[dict[str, str]]

# Small models ramble. A reply ends with the sentence that passes the first limit, or at the second.
ENOUGH_TOKENS = 40
MAX_TOKENS = 120
SAMPLING = {"sampling_topk": 20, "sampling_temperature": 0.3}
SENTENCE_END = re.compile(r"[^\W\d]{3}[.!?]$")


class Template:
    """The model's own chat template, applied so that a message's text stays text."""

    def __init__(self, model: str | Path) -> None:
        self.tokenizer = PreTrainedTokenizerFast.from_pretrained(model)
        if not self.tokenizer.chat_template:
            raise ValueError(f"{model} is not a chat model: it has no chat template")
        controls = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._control_token = re.compile("|".join(map(re.escape, controls)))

    def text(self, chat: Chat, *, reply: bool = False) -> str:
        # A control token inside a message would let its author end the message and forge another.
        safe = [{**message, "content": self._control_token.sub(" ", message["content"])} for message in chat]
        return str(self.tokenizer.apply_chat_template(safe, add_generation_prompt=reply, tokenize=False))

    def prompt(self, chat: Chat, examples: Chat) -> tuple[list[str], list[str]]:
        """The tokens of the system message and `examples`, and those that follow them up to the reply."""
        system = chat[:1] if chat[0]["role"] == "system" else []
        fixed = system + examples
        tokens = self.tokenizer.tokenize(self.text(fixed + chat[len(system) :], reply=True))
        prefix = self.tokenizer.tokenize(self.text(fixed)) if fixed else []
        shared = len(prefix) if tokens[: len(prefix)] == prefix else 0
        return tokens[:shared], tokens[shared:]


class ChatModel:
    """`model` is a hub name or folder, and `lora` a PEFT folder to merge into it. Runs in int8.

    `examples` are messages that follow the system message. Both are read once and cached, and the rest of
    a prompt is read again for every reply. With a `seed` replies are sampled, and without one greedy.
    """

    def __init__(
        self,
        model: str,
        *,
        lora: Path | None = None,
        examples: Chat | None = None,
        threads: int = 1,
        seed: int | None = None,
    ) -> None:
        folder = converted(model, lora)
        self._examples = examples or []
        self._sampling = {} if seed is None else SAMPLING
        if seed is not None:
            # A generator's threads read this when they first sample.
            ctranslate2.set_random_seed(seed)
        self.template = Template(folder)
        self._generator = ctranslate2.Generator(str(folder), compute_type="int8", intra_threads=threads)

    def reply(
        self,
        chats: Sequence[Chat],
        *,
        on_piece: Callable[[str], bool] = lambda _: False,
    ) -> list[str]:
        """The replies to `chats`. `on_piece` gets text as it comes, and returns True to end it. Blocks."""
        prompts = [self.template.prompt(chat, self._examples) for chat in chats]
        by_prefix = defaultdict(list)
        for index, (prefix, _) in enumerate(prompts):
            by_prefix[tuple(prefix)].append(index)
        replies: dict[int, str] = {}
        for shared, indices in by_prefix.items():
            texts = self._generate(list(shared), [prompts[i][1] for i in indices], on_piece)
            replies.update(zip(indices, texts, strict=True))
        return [replies[index] for index in range(len(chats))]

    def _generate(
        self, prefix: list[str], prompts: list[list[str]], on_piece: Callable[[str], bool]
    ) -> list[str]:
        replies = [""] * len(prompts)
        lengths = [0] * len(prompts)
        decoders = [DecodeStream(skip_special_tokens=True) for _ in prompts]
        # The callback must not hold `self`: the generator's thread frees it, and cannot free itself.
        tokenizer = self.template.tokenizer.backend_tokenizer

        def on_token(step: ctranslate2.GenerationStepResult) -> bool:
            row = step.batch_id
            piece = decoders[row].step(tokenizer, step.token_id) or ""
            replies[row] += piece
            lengths[row] += 1
            said_enough = lengths[row] > ENOUGH_TOKENS and SENTENCE_END.search(replies[row])
            return on_piece(piece) or bool(said_enough and not MARKUP.search(replies[row]))

        self._generator.generate_batch(
            prompts,
            static_prompt=prefix or None,
            include_prompt_in_result=False,
            max_length=MAX_TOKENS,
            repetition_penalty=1.1,
            callback=on_token,
            **self._sampling,
        )
        return replies
