"""Hub models as CTranslate2 int8 weights, converted on first use and cached."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import cached_assets_path

FORMAT = "ct2-int8-v1"


def converted(model: str, lora: Path | None = None) -> Path:
    """The folder that holds `model`, a Transformers name or folder, in int8, with its tokenizer.

    `lora` is a PEFT folder, which is merged into the weights.
    """
    source = str(Path(model).resolve()) if Path(model).is_dir() else model
    cache = cached_assets_path("voicelight", FORMAT, source)
    folder = cache / (f"lora-{fingerprint(model, lora)}" if lora else "model")
    with FileLock(cache / "lock"):
        if not folder.exists():
            # The rename is atomic, so a conversion that is killed leaves no half-written model.
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                draft = Path(scratch) / "model"
                _convert(source, lora, draft)
                draft.rename(folder)
    return folder


def fingerprint(model: str, lora: Path) -> str:
    """A hash of `lora`. Fails unless it is a LoRA for `model`."""
    # Reading the safetensors file also keeps PEFT from falling back to a pickle.
    config, weights = (lora / "adapter_config.json").read_bytes(), lora / "adapter_model.safetensors"
    base = json.loads(config).get("base_model_name_or_path")
    if base != model and not Path(model).is_dir():
        raise ValueError(f"{lora} is a LoRA for {base}, not for {model}")
    return hashlib.sha256(config + weights.read_bytes()).hexdigest()[:16]


def _convert(model: str, lora: Path | None, folder: Path) -> None:
    # These import PyTorch, which takes seconds and is not needed once the model is cached.
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoTokenizer

    class SafetensorsConverter(TransformersConverter):  # type: ignore[misc]
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            base = model_class.from_pretrained(name, use_safetensors=True, **options)
            if not lora:
                return base
            from peft import PeftModel

            # In 16 bits, much of so small a change would be rounded away.
            return PeftModel.from_pretrained(base.float(), str(lora), torch_device="cpu").merge_and_unload()

    SafetensorsConverter(model).convert(str(folder), quantization="int8")
    AutoTokenizer.from_pretrained(model, trust_remote_code=False).save_pretrained(folder)
