"""What it takes to run the authors' `duplexjev` package beside ours, on the same checkpoint.

No released checkpoint is needed: `build` writes one in the layout of a complete DuplexJev model, whose
encoder and connector are random. Run as a script, in the package's own environment, this file answers
the request on its standard input.
"""

import json
import shutil
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = {"d_model": 32, "downsample_hidden_size": 8, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}
TINY_LLM = {
    "model_type": "qwen3",
    "vocab_size": 49_152,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "tie_word_embeddings": False,
}


def noise(seconds):
    return (0.1 * np.random.RandomState(0).randn(round(seconds * 16_000))).astype(np.float32)


def build(folder, *, tiny):
    """The LLM is a tiny random Qwen3, or else the real SmolLM2. The same bytes every time."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file, save_file
    from transformers import AutoConfig, AutoModelForCausalLM, WhisperFeatureExtractor
    from transformers.models.qwen3_asr.modeling_qwen3_asr import Qwen3ASREncoder, Qwen3ASREncoderConfig

    from voicelight.decide.connector import Connector, Shape

    def random(prefix, module):
        tensors = {}
        for name, tensor in module.state_dict().items():
            values = np.random.RandomState(zlib.crc32(name.encode())).randn(*tensor.shape)
            values = (
                1 + values / 10
                if tensor.dim() == 1 and "weight" in name
                else values / tensor[0].numel() ** 0.5
            )
            tensors[prefix + name] = torch.tensor(values, dtype=torch.float32)
        return tensors

    folder = Path(folder)
    if tiny:
        llm = TINY_LLM
        tensors = random("language_model.", AutoModelForCausalLM.from_config(AutoConfig.for_model(**llm)))
    else:
        llm = json.loads(Path(hf_hub_download(CHAT_MODEL, "config.json")).read_text())
        llm |= {"tie_word_embeddings": False, "torch_dtype": "float32"}
        weights = load_file(hf_hub_download(CHAT_MODEL, "model.safetensors"))
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
        tensors = {f"language_model.{name}": tensor for name, tensor in weights.items()}
    encoder = ENCODER | {"encoder_layers": 2, "num_mel_bins": 128}
    tensors |= random("audio_tower.", Qwen3ASREncoder(Qwen3ASREncoderConfig(**encoder)))
    tensors |= random(
        "multi_modal_projector.", Connector(Shape(32, llm["hidden_size"], 64, 2, norm_mid=True))
    )
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    config = {
        "architectures": ["DuplexJevForConditionalGeneration"],
        "model_type": "ultravox",
        "audio_config": encoder | {"model_type": "qwen3_asr_encoder_portable"},
        "text_config": llm,
        "hidden_size": 64,
        "stack_factor": 2,
        "projector_ln_mid": True,
    }
    (folder / "config.json").write_text(json.dumps(config))
    WhisperFeatureExtractor(feature_size=128).save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt"):
        shutil.copyfile(hf_hub_download(CHAT_MODEL, name), folder / name)


def ask(python, folder, questions, turns, *, dtype=None):
    """For each (seconds of noise, context) of `turns`: the time, and the probabilities in the order shown."""
    request = {"folder": str(folder), "questions": questions, "turns": turns, "dtype": dtype}
    command = [python, "-P", __file__]
    output = subprocess.run(command, input=json.dumps(request), text=True, check=True, stdout=subprocess.PIPE)
    return json.loads(output.stdout.splitlines()[-1])


def _answer(folder, questions, turns, dtype):
    import torch
    from duplexjev import Decider, Question

    decider = Decider.from_pretrained(folder, dtype=dtype and getattr(torch, dtype))
    asked = [Question(str(i), text, options) for i, (text, options) in enumerate(questions)]
    for seconds, context in turns:
        began = time.perf_counter()
        answers = decider.decide(noise(seconds), asked, context=context)
        took_s = time.perf_counter() - began
        shown = [{q.options[i]: answers[q.id]["probs"][q.options[i]] for i in q.permutation()} for q in asked]
        yield {"seconds": took_s, "shown": shown}


if __name__ == "__main__":
    print(json.dumps(list(_answer(**json.load(sys.stdin)))))
