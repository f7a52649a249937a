"""What takes the place of the two speech models, whose weights are too large for a test."""

import asyncio
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import aiohttp
import numpy as np
import torch
import transformers as hf
from aiohttp.test_utils import TestServer
from tokenizers import Tokenizer, decoders, models

from benchmarks.rig import speech
from voicelight.audio import to_pcm
from voicelight.speech.kyutai_server import Server
from voicelight.training.turns.export import export_adapter
from voicelight.training.turns.network import Network

PIECES = ["<unk>", "▁red", "▁green", "▁blue", "▁gold", "ish", "er", "▁pink", "<blank>"]
WIDTH, LAYERS, BINS = 16, 8, 16
WORD_S = 0.32


def write_nemotron(folder, seed=0):
    """The real class with random weights, but for one unit: it babbles during sound, and not in silence."""
    torch.manual_seed(seed)
    encoder = hf.NemotronAsrStreamingEncoderConfig(
        hidden_size=WIDTH,
        num_hidden_layers=LAYERS,
        num_attention_heads=2,
        intermediate_size=WIDTH,
        subsampling_conv_channels=4,
        num_mel_bins=BINS,
        sliding_window=15,
        initializer_range=0.1,
    )
    blank = len(PIECES) - 1
    config = hf.NemotronAsrStreamingConfig(
        encoder_config=encoder,
        vocab_size=len(PIECES),
        blank_token_id=blank,
        decoder_hidden_size=WIDTH,
        max_symbols_per_step=2,
        decoder_start_token_id=blank,
    )
    model = hf.NemotronAsrStreamingForRNNT(config).eval()
    features = hf.NemotronAsrStreamingFeatureExtractor(feature_size=BINS)
    talk = speech("Please book a table for four on Friday.").samples
    hiss = np.random.default_rng(0).standard_normal(len(talk), np.float32) * 10 ** (-70 / 20)
    with torch.no_grad():
        first = model.encoder.subsampling.conv_in
        first.weight.abs_()
        first.bias.copy_(11 * first.weight.sum((1, 2, 3)))  # deaf below a log-mel of -11
        model.encoder.subsampling.linear.weight *= 100
        model.encoder.subsampling.linear.bias.normal_(std=0.1)
        mel = features([talk, hiss, 0 * hiss], sampling_rate=16_000, return_tensors="pt").input_features
        states = model.encoder(mel, num_lookahead_tokens=1).last_hidden_state
        rows = torch.nn.functional.pad(states.flatten(0, 1), (0, 1), value=1)
        quiet = torch.tensor([-1.0, 1, 1]).repeat_interleave(states.shape[1])
        fit = 100 * torch.linalg.solve(rows.T @ rows + torch.eye(WIDTH + 1) / 10, rows.T @ quiet)
        model.encoder_projector.weight[0], model.encoder_projector.bias[0] = fit[:-1], fit[-1]
        model.joint.head.weight[:, 0] = torch.eye(len(PIECES))[blank]
        model.decoder.embedding.weight *= 30  # so that the decoder's state matters
        model.decoder.decoder_projector.weight *= 10
    backend = Tokenizer(
        models.BPE({piece: index for index, piece in enumerate(PIECES)}, [], unk_token="<unk>")
    )
    backend.decoder = decoders.Metaspace()
    tokenizer = hf.ParakeetTokenizer(tokenizer_object=backend, unk_token="<unk>", pad_token="<blank>")
    model.save_pretrained(folder)
    hf.NemotronAsrStreamingProcessor(features, tokenizer).save_pretrained(folder)
    return folder


def write_adapter(path, nemotron):
    """An untrained adapter of the real class, as the trainer would save one for this encoder."""
    torch.manual_seed(0)
    export_adapter(Network(4, WIDTH), nemotron.identity, path)
    return path


class ToneEngine:
    """In place of moshi: says each word as a tone and, like Kyutai, holds two back until the text ends."""

    def __init__(self):
        self.said = {}
        self.failure = None

    def step(self, utterances):
        outputs = []
        for utterance in filter(None, utterances):
            if self.failure:
                raise self.failure
            said, ended = self.said.setdefault(utterance, []), utterance.ended
            if len(utterance.words) > (0 if ended else 2):
                outputs.append((utterance, {"word": utterance.words[0], "start_s": len(said) * WORD_S}))
                said.append(utterance.words.popleft())
                tone = 0.3 * np.sin(np.arange(round(WORD_S * 24_000)) / 10)
                outputs.append((utterance, to_pcm(tone)))
            elif ended:
                outputs.append((utterance, {"end": True}))
        time.sleep(0.02 if outputs else 0)
        return outputs or None


@asynccontextmanager
async def kyutai_server(slots=2, token=None):
    """The real server around a `ToneEngine`, with its `url`, `engine` and `until_free()`."""
    engine = ToneEngine()
    async with TestServer(Server(engine, slots, token).app) as server:

        async def until_free():
            async with aiohttp.ClientSession() as session, asyncio.timeout(10):
                while True:
                    if await (await session.get(server.make_url("/healthz"))).json() == {"free": slots}:
                        return
                    await asyncio.sleep(0.01)

        yield SimpleNamespace(url=f"ws://127.0.0.1:{server.port}", engine=engine, until_free=until_free)
