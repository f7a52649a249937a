"""Opens a chat model, a T5 or a DuplexJev checkpoint as an engine in PyTorch."""

from pathlib import Path
from typing import Any

import torch
from transformers import (
    MODEL_FOR_CAUSAL_LM_MAPPING,
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedConfig,
)

from voicelight.decide.chat import ChatPrompt
from voicelight.decide.checkpoint import Checkpoint, Ear
from voicelight.decide.flan import FlanPrompt
from voicelight.decide.local import Local
from voicelight.decide.packed import Packed

_SAFE: dict[str, Any] = {"trust_remote_code": False}


def load(name: str | Path, *, dtype: torch.dtype | None = None, health: bool = False) -> Local:
    """Uses a CUDA device if there is one. `health` is `Packed`'s; `dtype` is by default the fastest here."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    dtype = dtype or _fastest(device)
    config, _ = PreTrainedConfig.get_config_dict(name)
    ear: Ear | None = None
    if "audio_model_id" in config or "audio_config" in config:
        checkpoint = Checkpoint(name)
        ear = checkpoint.ear()
        ear.to(device)
        model, tokenizer = _llm_of(checkpoint, dtype)
    else:
        model, tokenizer = _llm(str(name), dtype)
    model.to(device)
    if model.config.is_encoder_decoder:
        return Local(str(name), model, FlanPrompt(tokenizer.backend_tokenizer), ear)
    if Packed.suits(model.config):
        return Packed(str(name), model, ChatPrompt(tokenizer), ear, health=health)
    return Local(str(name), model, ChatPrompt(tokenizer), ear)


def _fastest(device: torch.device) -> torch.dtype:
    """Without instructions for it, bfloat16 is many times slower than float32."""
    native = (
        torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    )
    return torch.bfloat16 if native else torch.float32


def _llm(name: str, dtype: torch.dtype) -> tuple[Any, Any]:
    config = AutoConfig.from_pretrained(name, **_SAFE)
    options = {"config": config, "dtype": dtype, "use_safetensors": True, **_SAFE}
    if config.model_type == "t5":
        # The same functions in forms that are faster on short rows, above all backwards.
        config.dense_act_fn = config.dense_act_fn.replace("gelu_new", "gelu_pytorch_tanh")
        model = AutoModelForSeq2SeqLM.from_pretrained(name, attn_implementation="eager", **options)
    else:
        model = AutoModelForCausalLM.from_pretrained(name, **options)
    return model, AutoTokenizer.from_pretrained(name, **_SAFE)


def _llm_of(checkpoint: Checkpoint, dtype: torch.dtype) -> tuple[Any, Any]:
    tensors = checkpoint.llm_tensors()
    if any("lora_" in name for name in tensors):
        raise ValueError(f"{checkpoint.name} has a LoRA that is not merged into its LLM")
    if not tensors:
        return _llm(checkpoint.config["text_model_id"], dtype)
    config = AutoConfig.for_model(**checkpoint.config["text_config"])
    architecture: Any = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    model, report = architecture.from_pretrained(
        None, config=config, state_dict=tensors, dtype=dtype, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"{checkpoint.name} lacks part of its LLM, such as {min(report['missing_keys'])}")
    return model, AutoTokenizer.from_pretrained(checkpoint.folder, config=config, **_SAFE)
