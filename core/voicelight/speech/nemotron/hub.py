"""A checkpoint in Transformers' format."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from transformers import AutoConfig, NemotronAsrStreamingForRNNT, NemotronAsrStreamingProcessor

from voicelight.audio import SAMPLE_RATE


class HubNetwork:
    def __init__(self, name: str, lookahead: int, device: str) -> None:
        kind = AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
        if kind != "nemotron_asr_streaming":
            raise ValueError(f"{name} is a {kind} model, not a Nemotron streaming recogniser")
        processor: Any = NemotronAsrStreamingProcessor.from_pretrained(name, trust_remote_code=False)
        processor.set_num_lookahead_tokens(lookahead)  # refuses one that the model was not trained with
        model: Any = NemotronAsrStreamingForRNNT.from_pretrained(name, dtype="float32", use_safetensors=True)
        self._model, self._features, self._lookahead = (
            model.to(device),
            processor.feature_extractor,
            lookahead,
        )
        self.encoder = model.encoder
        self.blank: int = model.config.blank_token_id
        self.max_symbols: int = model.config.max_symbols_per_step
        self.pieces: Sequence[str] = processor.tokenizer.convert_ids_to_tokens(range(model.config.vocab_size))

    def mel(self, samples: Tensor) -> Tensor:
        features = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        mel: Tensor = features.input_features[0].to(self._model.device)
        return mel

    def encode(self, mel: Tensor, cache: Any) -> tuple[Sequence[Tensor], Tensor, Any]:
        output = self._model.get_audio_features(
            mel[None],
            use_cache=True,
            num_lookahead_tokens=self._lookahead,
            output_hidden_states=True,
            **(cache or {}),
        )
        layers = [hidden[0] for hidden in output.hidden_states[1:]]
        return layers, output.pooler_output[0], {"cache": output.cache, "padding_cache": output.padding_cache}

    def predict(self, token: Tensor, state: Any) -> tuple[Tensor, Any]:
        decoder = self._model.decoder
        output, state = decoder.lstm(decoder.embedding(token[None]), state)
        return decoder.decoder_projector(output[0]), state

    def joint(self, frame: Tensor, prediction: Tensor) -> Tensor:
        scores: Tensor = self._model.joint(decoder_hidden_states=prediction, encoder_hidden_states=frame)
        return scores
