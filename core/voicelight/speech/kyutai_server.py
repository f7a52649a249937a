# /// script
# requires-python = ">=3.11,<3.14"
# dependencies = ["moshi==0.2.13", "torch>=2.6"]
# ///
"""Serves Kyutai TTS to many calls at once. Start it with `uv run --script kyutai_server.py`.

The pins of `moshi` conflict with VoiceLight's and Pipecat's, so this file imports nothing of ours.

One WebSocket at /v1/speak is one utterance, and closing it cancels the utterance.
    in:   {"text": "..."} in pieces of any size, then {"end": true}
    out:  {"word": "...", "start_s": 0.4} ahead of its audio; audio as 24 kHz 16-bit PCM;
          then {"end": true} or {"error": "..."}
"""

import argparse
import asyncio
import hmac
import os
import re
import sys
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from aiohttp import WSMsgType, web

TOKEN_VARIABLE = "VOICELIGHT_KYUTAI_TOKEN"
LONGEST_TEXT = 20_000  # characters in one utterance; about twenty minutes of speech
PATIENCE_S = 30.0  # an utterance that gets no text for this long gives up its slot
# The codec's first frames hold a click, and the model says nothing in them.
SKIPPED_FRAMES = 2

Output = bytes | dict[str, Any]


@dataclass(eq=False)
class Utterance:
    """The event loop adds the words, and the model's thread takes them."""

    words: deque[str] = field(default_factory=deque)
    ended: bool = False
    outputs: asyncio.Queue[Output] = field(default_factory=asyncio.Queue)


@dataclass(eq=False)
class _Slot:
    utterance: Utterance
    script: Any  # moshi's record of which words have been fed
    step: int = 0
    frames: int = 0


class Engine:
    """Steps one batch, whose rows are utterances that start, wait for text and end on their own."""

    def __init__(self, tts: Any, voice: Path, size: int) -> None:
        from moshi.models import LMGen

        self._tts, self._zero = tts, tts.machine.token_ids.zero
        self._slots: list[_Slot | None] = [None] * size
        self._running: dict[int, _Slot] = {}
        voices = [tts.make_condition_attributes([voice], cfg_coef=2.0)] * size
        with torch.no_grad():
            self._generator = LMGen(
                tts.lm,
                temp=tts.temp,
                temp_text=tts.temp,
                condition_tensors=tts.lm.condition_provider.prepare_and_provide(voices),
                on_text_hook=self._feed_words,
                on_audio_hook=self._blank_delay,
                support_out_of_sync=True,
            )
            self._generator.streaming_forever(size)
            tts.mimi.streaming_forever(size)
        self._blank = torch.full((size, tts.lm.dep_q, 1), self._zero, device=tts.lm.device)
        self._first_steps = torch.tensor(tts.lm.delays[1:], device=tts.lm.device) + tts.delay_steps

    @torch.no_grad()
    def step(self, utterances: list[Utterance | None]) -> list[tuple[Utterance, Output]] | None:
        """Advance each utterance that has text enough by 80 ms. Returns None if none has."""
        self._seat(utterances)
        self._running = {row: slot for row, slot in enumerate(self._slots) if slot and self._read(slot)}
        if not self._running:
            return None
        tts = self._tts
        self._generator.set_exec_mask(self._mask(self._running))
        # Audio lags the text, so at first there is nothing for the costly depth transformer to say.
        silent = all(slot.step < tts.delay_steps for slot in self._running.values())
        tokens = self._generator.step(self._blank[:, :0], self._blank if silent else None)
        lag = tts.delay_steps + self._generator.max_delay
        audible = {row: slot for row, slot in self._running.items() if slot.step >= lag}
        outputs: list[tuple[Utterance, Output]] = []
        for slot in self._running.values():
            slot.step += 1
            while slot.script.transcript:
                word, step = slot.script.transcript.pop()
                if word:
                    start_s = max(0, step - SKIPPED_FRAMES) / tts.mimi.frame_rate
                    outputs.append((slot.utterance, {"word": word, "start_s": start_s}))
        if audible:
            tts.mimi.set_exec_mask(self._mask(audible))
            samples = tts.mimi.decode(tokens[:, 1:].clamp(min=0))[:, 0]
            pcm = (samples.clamp(-1, 1) * 32767).round().short().cpu().numpy()
            for row, slot in audible.items():
                slot.frames += 1
                if slot.frames > SKIPPED_FRAMES:
                    outputs.append((slot.utterance, pcm[row].tobytes()))
                if (end := slot.script.end_step) is not None and slot.frames >= end + tts.final_padding:
                    outputs.append((slot.utterance, {"end": True}))
        return outputs

    def _seat(self, utterances: list[Utterance | None]) -> None:
        new = {}
        for row, (utterance, slot) in enumerate(zip(utterances, self._slots, strict=True)):
            if utterance is None:
                self._slots[row] = None
            elif slot is None or slot.utterance is not utterance:
                self._slots[row] = new[row] = _Slot(utterance, self._tts.machine.new_state([]))
        if new:
            self._generator.reset_streaming(self._mask(new))
            self._tts.mimi.reset_streaming(self._mask(new))

    def _read(self, slot: _Slot) -> bool:
        """Take the words that have come, and say whether the model can see as far ahead as it needs."""
        from moshi.models.tts import script_to_entries

        tts, script = self._tts, slot.script
        ended = slot.utterance.ended  # read first, so that no word can come after it
        while slot.utterance.words and len(script.entries) <= tts.machine.second_stream_ahead:
            word = slot.utterance.words.popleft()
            first = not (script.entries or script.consumption_times)
            # One word at a time, so that no text is ever taken for moshi's <break time="..."> tag.
            entries = script_to_entries(
                tts.tokenizer, tts.machine.token_ids, tts.mimi.frame_rate, [word], first, padding_between=1
            )
            for index, entry in enumerate(entries):  # "10:30" is said as two words, and timed as one
                entry.text = "" if index else word
            script.entries.extend(entries)
        return ended or len(script.entries) > tts.machine.second_stream_ahead

    def _feed_words(self, tokens: torch.Tensor) -> None:
        fed = tokens.tolist()
        for row, slot in self._running.items():
            fed[row], _ = self._tts.machine.process(slot.step, slot.script, fed[row])
        tokens.copy_(torch.tensor(fed))

    def _blank_delay(self, tokens: torch.Tensor) -> None:
        steps = torch.tensor([slot.step if slot else 0 for slot in self._slots], device=tokens.device)
        tokens.masked_fill_(steps[:, None] < self._first_steps, self._zero)

    def _mask(self, rows: dict[int, _Slot]) -> torch.Tensor:
        return torch.tensor([row in rows for row in range(len(self._slots))], device=self._blank.device)


class Server:
    def __init__(self, engine: Engine, size: int, token: str | None = None) -> None:
        self._engine, self._token = engine, token
        self._seats: list[Utterance | None] = [None] * size
        self._wake = asyncio.Event()
        self._failure: str | None = None
        self.app = web.Application()
        self.app.add_routes([web.get("/v1/speak", self._speak), web.get("/healthz", self._health)])
        self.app.cleanup_ctx.append(self._generating)

    async def _generating(self, _: web.Application) -> AsyncIterator[None]:
        with ThreadPoolExecutor(1) as thread:
            task = asyncio.create_task(self._generate(thread))
            yield
            task.cancel()

    async def _generate(self, thread: ThreadPoolExecutor) -> None:
        loop = asyncio.get_running_loop()
        while True:
            self._wake.clear()
            try:
                outputs = await loop.run_in_executor(thread, self._engine.step, list(self._seats))
            except Exception as error:
                self._failure = f"the model failed, and the server needs a restart: {error!r}"
                print(self._failure, file=sys.stderr)
                for seated in filter(None, self._seats):
                    seated.outputs.put_nowait({"error": self._failure})
                return
            if outputs is None:
                await self._wake.wait()
            for utterance, output in outputs or ():
                utterance.outputs.put_nowait(output)
                if output == {"end": True}:
                    self._release(utterance)

    def _release(self, utterance: Utterance) -> None:
        self._seats = [None if seated is utterance else seated for seated in self._seats]

    async def _health(self, _: web.Request) -> web.Response:
        if self._failure:
            raise web.HTTPInternalServerError(text=self._failure)
        return web.json_response({"free": self._seats.count(None)})

    async def _speak(self, request: web.Request) -> web.WebSocketResponse:
        offered = request.headers.get("Authorization", "").encode(errors="replace")
        if self._token and not hmac.compare_digest(offered, f"Bearer {self._token}".encode()):
            raise web.HTTPUnauthorized
        if "Origin" in request.headers:  # any web page could otherwise reach a server on localhost
            raise web.HTTPForbidden
        if self._failure:
            raise web.HTTPInternalServerError(text=self._failure)
        if None not in self._seats:
            raise web.HTTPServiceUnavailable
        utterance = self._seats[self._seats.index(None)] = Utterance()
        socket = web.WebSocketResponse(max_msg_size=1 << 20, compress=False)
        try:
            await socket.prepare(request)
            listening = asyncio.create_task(self._listen(socket, utterance))
            try:
                with suppress(ConnectionError):
                    await self._send(socket, utterance)
            finally:
                listening.cancel()
        finally:
            self._release(utterance)
        return socket

    async def _send(self, socket: web.WebSocketResponse, utterance: Utterance) -> None:
        while True:
            output = await utterance.outputs.get()
            await (socket.send_bytes(output) if isinstance(output, bytes) else socket.send_json(output))
            if isinstance(output, dict) and "word" not in output:
                return

    async def _listen(self, socket: web.WebSocketResponse, utterance: Utterance) -> None:
        """Ends with an error for the client, who is still there to read it unless it has cancelled."""
        unfinished, length = "", 0
        try:
            while True:
                received = await socket.receive(None if utterance.ended else PATIENCE_S)
                match received.json() if received.type is WSMsgType.TEXT and not utterance.ended else None:
                    case {"text": str(text)}:
                        if (length := length + len(text)) > LONGEST_TEXT:
                            raise ValueError(f"an utterance is limited to {LONGEST_TEXT} characters")
                        text.encode()  # a lone surrogate would fail in the tokenizer, for every call
                        *words, unfinished = re.split(r"\s+", unfinished + text)
                        utterance.words.extend(filter(None, words))
                    case {"end": True}:
                        utterance.words.extend(unfinished.split())
                        utterance.ended = True
                    case _:
                        raise ValueError('expected {"text": "..."} messages, then one {"end": true}')
                self._wake.set()
        except (ValueError, RecursionError, TimeoutError) as error:
            self._release(utterance)
            utterance.outputs.put_nowait({"error": str(error) or f"no text came for {PATIENCE_S:g} s"})


def load(model: str, device: str) -> Any:
    from moshi.models.loaders import CheckpointInfo
    from moshi.models.tts import TTSModel

    local = Path(model).is_dir()
    repository, config = (None, "config.json") if local else (model, None)
    with chdir(model) if local else nullcontext():  # a config names its files relative to itself
        files = CheckpointInfo.from_hf_repo(repository, config_path=config)
        dtype = torch.float32 if device == "cpu" else torch.bfloat16
        return TTSModel.from_checkpoint_info(files, n_q=files.lm_config["dep_q"], device=device, dtype=dtype)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Serve Kyutai TTS.", formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--model", default="kyutai/tts-1.6b-en_fr", help="a hub name or a folder")
    parser.add_argument(
        "--voice",
        default="alba-mackenna/casual.wav",
        help="a name in kyutai/tts-voices, or a .safetensors file",
    )
    parser.add_argument("--slots", type=int, default=8, help="utterances that can be generated at once")
    parser.add_argument(
        "--device", default="cuda" if torch.cuda.is_available() else "cpu", help="for PyTorch"
    )
    parser.add_argument("--host", default="127.0.0.1", help=f"any other needs {TOKEN_VARIABLE}")
    parser.add_argument("--port", type=int, default=8089, help="to listen on")
    options, token = parser.parse_args(), os.environ.get(TOKEN_VARIABLE)
    if options.host not in ("127.0.0.1", "::1", "localhost") and not token:
        parser.error(f"set {TOKEN_VARIABLE} to listen on {options.host!r}")
    if options.slots < 1:
        parser.error("--slots must be at least 1")
    try:
        tts = load(options.model, options.device)
        is_file = options.voice.endswith(".safetensors")
        engine = Engine(
            tts, Path(options.voice) if is_file else tts.get_voice_path(options.voice), options.slots
        )
        # The first steps compile kernels and record CUDA graphs, which no caller should wait for.
        seats = [Utterance(deque(["Hello."]), ended=True), *[None] * (options.slots - 1)]
        while all(output != {"end": True} for _, output in engine.step(seats) or ()):
            pass
        web.run_app(Server(engine, options.slots, token).app, host=options.host, port=options.port)
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
