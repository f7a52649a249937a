"""Trains the LoRA. Only the assistant's speech and calls carry loss."""

import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors import safe_open
from torch.optim.lr_scheduler import LambdaLR
from transformers import AutoModelForCausalLM

from voicelight.speech.chat import Chat, Template
from voicelight.speech.converted import fingerprint
from voicelight.training.loop import descend, save_whole
from voicelight.training.tools.dialogue import Dialogue

RANK = 16
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
CHECKPOINT_STEPS = 20


@dataclass(frozen=True, slots=True)
class Recipe:
    """Only the top `layers` are adapted, which halves the backward pass. `start` is a LoRA to go on from."""

    model: str
    layers: int = 16
    epochs: int = 1
    batch: int = 6
    learning_rate: float = 6e-4
    bf16: bool = False
    start: Path | None = None
    seed: int = 0


@dataclass(frozen=True, slots=True)
class Example:
    """`prefix` is the system message. `taught` says which of `tokens` carry loss."""

    prefix: tuple[int, ...]
    tokens: list[int]
    taught: list[bool]


def encode(template: Template, chat: Chat) -> Example:
    """Each reply is taught from the end of its prompt up to and including its end token."""
    text = template.text(chat)
    end_token = template.tokenizer.eos_token
    spans = []
    for index, message in enumerate(chat):
        if message["role"] == "assistant":
            prompt = template.text(chat[:index], reply=True)
            if not text.startswith(prompt) or end_token not in text[len(prompt) :]:
                raise ValueError("the model's chat template rewrites earlier turns, which is not supported")
            spans.append(range(len(prompt), text.index(end_token, len(prompt)) + len(end_token)))
    encoding = template.tokenizer(
        text[: spans[-1].stop], add_special_tokens=False, return_offsets_mapping=True
    )
    taught = [any(end - 1 in span for span in spans) for _, end in encoding.offset_mapping]
    shared = len(template.prompt(chat[:2], [])[0])
    return Example(tuple(encoding.input_ids[:shared]), encoding.input_ids[shared:], taught[shared:])


def loss(model: Any, batch: Sequence[Example]) -> torch.Tensor:
    """The mean loss of examples that share a prefix, run as one row: no padding, and one prefix."""
    prefix = batch[0].prefix
    rows = [(token, position, 0, False) for position, token in enumerate(prefix)]
    for owner, example in enumerate(batch, 1):
        pairs = enumerate(zip(example.tokens, example.taught, strict=True), len(prefix))
        rows += [(token, position, owner, taught) for position, (token, taught) in pairs]
    tokens, positions, owners, mask = torch.tensor(rows, device=model.device).T
    visible = ((owners[:, None] == owners) | (owners == 0)).tril()
    targets = mask.nonzero()[:, 0]
    logits = model(
        input_ids=tokens[None],
        position_ids=positions[None],
        attention_mask=visible[None, None],
        logits_to_keep=targets - 1,
        use_cache=False,
    ).logits[0]
    return torch.nn.functional.cross_entropy(logits.float(), tokens[targets])


def batches(examples: Sequence[Example], recipe: Recipe) -> list[list[Example]]:
    rng = random.Random(recipe.seed)
    schedule = []
    for _ in range(recipe.epochs):
        groups = defaultdict(list)
        for example in rng.sample(examples, len(examples)):
            groups[example.prefix].append(example)
        epoch = [g[i : i + recipe.batch] for g in groups.values() for i in range(0, len(g), recipe.batch)]
        schedule += rng.sample(epoch, len(epoch))
    return schedule


def train(
    dialogues: Sequence[Dialogue], folder: Path, recipe: Recipe, on_step: Callable[[int, int, float], None]
) -> None:
    """Writes a PEFT adapter to `folder`, resuming a checkpoint there. `on_step` gets step, steps, loss."""
    chats = [item.chat() for item in dialogues if item.split == "train" and not item.partial]
    if not chats:
        raise ValueError("the corpus has no dialogues in its train split")
    if (folder / "adapter_model.safetensors").exists():
        raise ValueError(f"{folder} already holds a LoRA")
    folder.mkdir(parents=True, exist_ok=True)
    template = Template(recipe.model)
    plan = batches([encode(template, chat) for chat in chats], recipe)
    model = _with_lora(recipe)
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimiser = torch.optim.AdamW(weights.values(), recipe.learning_rate, betas=(0.9, 0.98), weight_decay=0)
    checkpoint = folder / "checkpoint.safetensors"
    run = hashlib.sha256(json.dumps([1, asdict(recipe), chats], default=str).encode()).hexdigest()
    done = _restore(checkpoint, run, weights, optimiser) if checkpoint.exists() else 0

    def share(taken: int) -> float:
        step = done + taken
        return min(1, (step + 1) / (0.05 * len(plan)), 2 * (1 - step / len(plan)))

    def loss_of(batch: Sequence[Example]) -> torch.Tensor:
        with torch.autocast(model.device.type, torch.bfloat16, enabled=recipe.bf16):
            return loss(model, batch)

    def after_step(taken: int, value: float) -> None:
        if (step := done + taken) % CHECKPOINT_STEPS == 0:
            state = {f"{n}/{key}": t for n, w in weights.items() for key, t in optimiser.state[w].items()}
            save_whole({**weights, **state}, checkpoint, run=run, step=str(step))
        on_step(step, len(plan), value)

    descend(model, LambdaLR(optimiser, share), map(loss_of, plan[done:]), after_step=after_step)
    model.peft_config["default"].save_pretrained(str(folder))
    halves = {name: weight.half() for name, weight in get_peft_model_state_dict(model).items()}
    save_whole(halves, folder / "adapter_model.safetensors", format="pt")
    checkpoint.unlink(missing_ok=True)


def _with_lora(recipe: Recipe) -> Any:
    torch.manual_seed(recipe.seed)
    dtype = torch.bfloat16 if recipe.bf16 else torch.float32
    base = AutoModelForCausalLM.from_pretrained(recipe.model, dtype=dtype, use_safetensors=True)
    base = base.to("cuda" if torch.cuda.is_available() else "cpu")
    if recipe.start:
        fingerprint(recipe.model, recipe.start)
        return PeftModel.from_pretrained(base, str(recipe.start), is_trainable=True)
    config = LoraConfig(
        task_type="CAUSAL_LM",
        r=RANK,
        lora_alpha=2 * RANK,
        target_modules=PROJECTIONS,
        layers_to_transform=list(range(base.config.num_hidden_layers))[-recipe.layers :],
    )
    return get_peft_model(base, config)


def _restore(path: Path, run: str, weights: dict[str, torch.Tensor], optimiser: torch.optim.Optimizer) -> int:
    with safe_open(path, "pt") as saved:
        if saved.metadata()["run"] != run:
            raise ValueError(f"{path} is from another corpus or recipe; remove it or choose another folder")
        state = {}
        for index, (name, weight) in enumerate(weights.items()):
            weight.data.copy_(saved.get_tensor(name))
            state[index] = {
                key: saved.get_tensor(f"{name}/{key}") for key in ("step", "exp_avg", "exp_avg_sq")
            }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        return int(saved.metadata()["step"])
