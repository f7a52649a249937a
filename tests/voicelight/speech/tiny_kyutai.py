"""Run with moshi's Python: writes a tiny random checkpoint, and what moshi itself makes of some texts."""

import json
import os
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import sentencepiece
import torch
from moshi.models import loaders
from moshi.models.tts import TTSModel
from safetensors.torch import save_file

WIDTH, CODEBOOKS, CODES, PIECES = 16, 3, 32, 32


def table(values):
    return {"type": "lut", "lut": {"n_bins": 2, "dim": 8, "tokenizer": "noop", "possible_values": values}}


LM = {
    "dim": WIDTH,
    "num_heads": 2,
    "num_layers": 1,
    "context": 20,
    "text_card": PIECES,
    "card": CODES,
    "n_q": CODEBOOKS,
    "dep_q": CODEBOOKS,
    "delays": [0, 0, 2, 2],
    "positional_embedding": "rope",
    "gating": "silu",
    "norm": "rms_norm_f32",
    "cross_attention": True,
    "demux_second_stream": True,
    "depformer_dim": WIDTH,
    "depformer_num_heads": 2,
    "depformer_num_layers": 1,
    "depformer_weights_per_step": True,
    "depformer_pos_emb": "none",
    "conditioners": {
        "speaker_wavs": {"type": "tensor", "tensor": {"dim": 8}},
        "cfg": table(["1.0", "2.0"]),
        "control": table(["ok"]),
    },
    "fuser": {"sum": ["control", "cfg"], "cross": ["speaker_wavs"], "cross_attention_pos_emb": True},
}


def write_checkpoint(texts):
    torch.manual_seed(0)
    codec = deepcopy(loaders._mimi_config)
    codec["seanet"] |= {"dimension": WIDTH, "n_filters": 2}
    sizes = {"input_dimension": WIDTH, "output_dimension": WIDTH}
    codec["quantizer"] = {"dimension": 8, "n_q": CODEBOOKS, "bins": CODES, **sizes}
    codec["transformer"] |= {"d_model": WIDTH, "num_heads": 2, "num_layers": 1, "dim_feedforward": WIDTH}
    codec["transformer"] |= {"input_dimension": WIDTH, "output_dimensions": [WIDTH]}
    mimi = loaders.get_mimi(None, codec, num_codebooks=CODEBOOKS).state_dict()
    for name, tensor in mimi.items():
        if "embedding_sum" in name:  # codebooks start as zeros, which would make all speech the same
            tensor.normal_(std=5)
    lm = loaders.get_moshi_lm(None, deepcopy(LM), dtype=torch.float32).state_dict()
    for name, tensor in lm.items():
        if name.startswith(("linears", "text_linear")):  # so sharp that sampling is deterministic
            tensor *= 1e6
    lm["text_linear.weight"][[0, 3]] *= 3  # "next word" and "pad"
    save_file(mimi, loaders.MIMI_NAME)
    save_file(lm, loaders.MOSHI_NAME)
    save_file({"speaker_wavs": torch.randn(1, 8, 5)}, "voice.safetensors")
    with Path(loaders.TEXT_TOKENIZER_NAME).open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=file,
            vocab_size=PIECES,
            model_type="char",
            minloglevel=2,
        )
    extra = {"model_id": {"sig": "tiny", "epoch": 0}, "mimi_config_name": "mimi.json"}
    timing = {"tts_config": {"audio_delay": 1.28, "second_stream_ahead": 2}}
    Path("config.json").write_text(json.dumps(LM | extra | timing))
    Path("mimi.json").write_text(json.dumps(codec))


def write_references(texts):
    files = loaders.CheckpointInfo.from_hf_repo(None, config_path="config.json")
    tts = TTSModel.from_checkpoint_info(files, n_q=CODEBOOKS, dtype=torch.float32)
    for index, text in enumerate(texts):
        [samples] = tts.simple_generate(text, "voice.safetensors", show_progress=False)
        voice = tts.make_condition_attributes([Path("voice.safetensors")], cfg_coef=2.0)
        [words] = tts.generate([tts.prepare_script([text], padding_between=1)], [voice]).all_transcripts
        np.savez(f"{index}.npz", samples=samples.numpy(), steps=[step for _, step in words])


if __name__ == "__main__":
    folder, *texts = sys.argv[1:]
    os.chdir(folder)
    write_checkpoint(texts)
    write_references(texts)
