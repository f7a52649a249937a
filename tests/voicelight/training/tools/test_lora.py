import json
from itertools import compress

import pytest
import torch
from safetensors.torch import load_file
from transformers import LlamaConfig, LlamaForCausalLM
from typer.testing import CliRunner

from voicelight.cli import app
from voicelight.cli.tools import MODEL
from voicelight.speech.chat import Template
from voicelight.speech.markup import Call
from voicelight.training.tools import evaluation, lora
from voicelight.training.tools.dialogue import Assistant, Dialogue, Result, User
from voicelight.training.tools.toolbox import Toolbox

TOOLBOX = Toolbox.load("voicelight_agents.lora.tools:FOR_EVAL")


def product(a, b, split="train"):
    steps = [
        User(text=f"What is {a} times {b}?"),
        Assistant(speech="One moment.", call=Call("calculate", {"expression": f"{a} * {b}"})),
        Result(value={"result": str(a * b)}),
        Assistant(speech=f"That's {a * b}."),
        User(text="Thanks."),
        Assistant(speech="Any time."),
    ]
    fields = {
        "id": f"{a}x{b}",
        "split": split,
        "kind": "mixed",
        "provenance": {},
        "instructions": "Be brief.",
    }
    return Dialogue(**fields, tools=TOOLBOX.schemas[:1], steps=steps)


@pytest.fixture(scope="module")
def template():
    return Template(MODEL)


@pytest.fixture(scope="module")
def tiny(template, tmp_path_factory):
    """The real architecture and tokenizer, with a few random weights."""
    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(template.tokenizer), initializer_range=0.2, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder)
    template.tokenizer.save_pretrained(folder)
    return str(folder)


def test_only_the_assistants_speech_and_calls_carry_loss(template):
    example = lora.encode(template, product(17, 23).chat())
    taught = template.tokenizer.decode(list(compress(example.tokens, example.taught)))
    replies = ['One moment. <calculate>{"expression": "17 * 23"}', "That's 391.", "Any time.", ""]
    assert taught.split("<|im_end|>") == replies


def test_a_packed_batch_has_the_loss_of_its_examples_apart(template, tiny):
    model = LlamaForCausalLM.from_pretrained(tiny)
    batch = [lora.encode(template, product(*numbers).chat()) for numbers in ((17, 23), (4, 1000))]
    total = 0
    for example in batch:
        tokens = torch.tensor([[*example.prefix, *example.tokens]])
        mask = torch.tensor([[False] * len(example.prefix) + example.taught])
        total += model(tokens, labels=tokens.where(mask, -100)).loss * mask.sum()
    assert torch.isclose(lora.loss(model, batch), total / sum(sum(example.taught) for example in batch))


def test_resumed_training_equals_unbroken_training(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(lora, "CHECKPOINT_STEPS", 2)
    dialogues, recipe = [product(n, 3) for n in range(4)], lora.Recipe(tiny, batch=1)

    def interrupt(step, *_):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lora.train(dialogues, tmp_path / "a", recipe, interrupt)
    with pytest.raises(ValueError, match="another corpus"):
        lora.train(dialogues[1:], tmp_path / "a", recipe, interrupt)
    steps = []
    for name in "ab":
        lora.train(dialogues, tmp_path / name, recipe, lambda step, *_: steps.append(step))
    assert steps == [3, 4, 1, 2, 3, 4]
    torch.testing.assert_close(*(load_file(tmp_path / name / "adapter_model.safetensors") for name in "ab"))


def test_the_commands_train_a_lora_and_measure_it(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("voicelight.speech.chat.MAX_TOKENS", 8)
    monkeypatch.chdir(tmp_path)
    dialogues = [
        product(1, 2),
        product(3, 4),
        product(3, 4, "test"),
        product(5, 6, "test"),
        product(5, 6, "test"),
    ]
    (tmp_path / "corpus").write_text("\r\n".join(item.model_dump_json() for item in dialogues), "utf-8-sig")

    def run(command):
        return CliRunner().invoke(app, [*command.split(), "--model", tiny], catch_exceptions=False).stdout

    run("train tool-lora corpus lora --epochs 4")
    with pytest.raises(ValueError, match="already holds"):
        run("train tool-lora corpus lora")
    run("train tool-lora corpus more --start lora")
    first, more = (load_file(f"{name}/adapter_model.safetensors") for name in ("lora", "more"))
    assert all(0 < (more[name] - first[name]).abs().max() < 1e-3 for name in first)
    before, after, again = (
        json.loads(run(f"eval tools corpus --json --seeds 2 {option}"))
        for option in ("", *["--lora lora"] * 2)
    )
    assert after == again != before
    assert list(after["measures"]) == list(evaluation.MEASURES)
    assert after["measures"]["name"] == {"cases": 1, "mean": 0, "seeds": [0, 0]}
    assert len({failure["reply"] for failure in after["failures"] if failure["step"] == 2}) == 2


@pytest.mark.parametrize(
    ("case", "reply", "failed"),
    [
        (0, 'Hold on. <calculate>{"expression": "23*17"}', ""),
        (0, '<calculate>{"expression": "17 * 23"}', "bridge"),
        (0, "word " * 13 + '<calculate>{"expression": "17 * 23"}', "bridge"),
        (0, 'Hold on. <calculate>{"expression": "17 + 23"}', "right_arguments"),
        (0, 'Hold on. <calculate>{"sum": "17 * 23"}', "valid_arguments right_arguments"),
        (0, 'Hold on. <work>{"expression": "17 * 23"}', "name valid_arguments right_arguments"),
        (0, "It is 391.", "decision name valid_arguments right_arguments bridge"),
        (1, "The answer is 391.", ""),
        (1, "The answer is 3910.", "continuation"),
        (1, '391. <calculate>{"expression": "391"}', "continuation"),
        (2, "You are welcome.", ""),
        (2, "Hold on. <calculate", "decision no_needless_call"),
    ],
)
async def test_each_fault_fails_its_own_measure(case, reply, failed):
    marks = await evaluation.judge(evaluation.cases([product(17, 23, "test")], "test")[case], reply, TOOLBOX)
    assert {name for name, passed in marks.items() if not passed} == set(failed.split())
