"""Hub models as CTranslate2 int8 weights, converted on first use and cached."""

import tempfile
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import cached_assets_path

FORMAT = "ct2-int8-v1"


def converted(model: str) -> Path:
    """The folder that holds `model`, a Transformers name or folder, in int8, with its tokenizer."""
    source = str(Path(model).resolve()) if Path(model).is_dir() else model
    cache = cached_assets_path("voicelight", FORMAT, source)
    folder = cache / "model"
    with FileLock(cache / "lock"):
        if not folder.exists():
            # The rename is atomic, so a conversion that is killed leaves no half-written model.
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                draft = Path(scratch) / "model"
                _convert(source, draft)
                draft.rename(folder)
    return folder


def _convert(model: str, folder: Path) -> None:
    # These import PyTorch, which takes seconds and is not needed once the model is cached.
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoTokenizer

    class SafetensorsConverter(TransformersConverter):  # type: ignore[misc]
        def load_model(self, model_class: Any, name: str, **options: Any) -> Any:
            return model_class.from_pretrained(name, use_safetensors=True, **options)

    SafetensorsConverter(model).convert(str(folder), quantization="int8")
    AutoTokenizer.from_pretrained(model, trust_remote_code=False).save_pretrained(folder)
