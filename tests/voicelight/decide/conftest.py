import pytest

from benchmarks import duplexjev_peer


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A complete DuplexJev model with tiny random weights, and a real tokenizer."""
    folder = tmp_path_factory.mktemp("checkpoint")
    duplexjev_peer.build(folder, tiny=True)
    return folder


@pytest.fixture(scope="session")
def split_checkpoint(checkpoint, tmp_path_factory):
    """The same weights as a connector is released: in a repository that names its encoder and its LLM."""
    import json
    import shutil

    from safetensors.torch import load_file, save_file

    root = tmp_path_factory.mktemp("parts")
    config, tensors = (
        json.loads((checkpoint / "config.json").read_text()),
        load_file(checkpoint / "model.safetensors"),
    )
    remote = {"auto_map": {"AutoConfig": "code.Config", "AutoModel": "code.Model"}}
    names = {"audio_model_id": str(root / "encoder"), "text_model_id": str(root / "llm")}
    parts = {
        "llm": ("language_model.", "", config.pop("text_config")),
        "encoder": ("audio_tower.", "", config.pop("audio_config") | remote),
        "connector": ("multi_modal_projector.", "multi_modal_projector.", config | names | remote),
    }
    for name, (prefix, kept, part_config) in parts.items():
        folder = shutil.copytree(checkpoint, root / name)
        own = {kept + key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}
        save_file(own, folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(part_config))
        (folder / "code.py").write_text("raise SystemExit('remote code ran')")
    return root
