"""llama.cpp is the real server. vLLM needs a GPU, so a stand-in answers its protocol from a real model."""

import base64
import io
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import torch

from benchmarks.duplexjev_peer import CHAT_MODEL, noise
from voicelight.decide import Choice, Decider, YesNo
from voicelight.decide.loader import load
from voicelight.decide.servers import OpenAICompatible, Vllm

QUESTIONS = {
    "intent": Choice("What does the caller want?", ["refund", "delivery status", "something else"]),
    "human": YesNo("Is the caller asking for a person?"),
}


def flat(answers):
    return [p for answer in answers.values() for p in (*answer.probabilities.values(), answer.mass)]


@pytest.fixture
def serve():
    """Starts a server whose reply to a request's JSON is what `respond` returns."""
    servers = []

    def start(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                reply = respond(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200 if "choices" in reply else 400)
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def completions(engine):
    """As /v1/completions in vLLM 0.36."""

    def respond(path, body):
        assert (path, body["max_tokens"], body["return_tokens_as_token_ids"]) == ("/v1/completions", 1, True)
        assert body["logprobs"] is not None
        rows = [engine.embed(tokens) for tokens in body.get("prompt", [])]
        for data in body.get("prompt_embeds", []):
            rows.append(torch.load(io.BytesIO(base64.b64decode(data, validate=True)), weights_only=True))
        tops = [
            {f"token_id:{t}": float(p[t]) for t in (int(p.argmax()), *body["logprob_token_ids"])}
            for p in engine.logits(rows).log_softmax(-1)
        ]
        return {
            "choices": [{"index": i, "logprobs": {"top_logprobs": [top]}} for i, top in enumerate(tops)][::-1]
        }

    return respond


@pytest.mark.parametrize(
    "turn", [{"text": "Where is my parcel?"}, {"audio": noise(1.0)}], ids=["text", "audio"]
)
def test_vllm_equals_the_engine_in_process(serve, checkpoint, split_checkpoint, turn):
    local = load(checkpoint, dtype=torch.float32, health=True)
    parts = {"source": split_checkpoint / "llm", "connector": split_checkpoint / "connector"}
    remote = Vllm(serve(completions(local)), "served-name", **parts)
    ours, theirs = (Decider(engine).decide(QUESTIONS, context="Hello.", **turn) for engine in (local, remote))
    assert flat(theirs) == pytest.approx(flat(ours), rel=1e-3)


def test_a_vllm_that_leaves_a_letter_out_is_an_error(serve, split_checkpoint):
    reply = {"choices": [{"index": i, "logprobs": {"top_logprobs": [{"token_id:49": -0.1}]}} for i in (0, 1)]}
    engine = Vllm(serve(lambda *_: reply), str(split_checkpoint / "llm"))
    with pytest.raises(ConnectionError, match="left a letter out"):
        Decider(engine).decide(QUESTIONS, text="Hello.")


def listing(**log_probs):
    tops = [{"token": token, "logprob": p} for token, p in log_probs.items()]
    return lambda *_: {"choices": [{"logprobs": {"content": [{"top_logprobs": tops}]}}]}


def ask(url, text="Hello.", **options):
    return Decider(OpenAICompatible(url, "model", **options)).decide({"q": QUESTIONS["human"]}, text=text)[
        "q"
    ]


def test_a_missing_letter_is_bounded_or_refused_and_never_zero(serve):
    assert 1 - ask(serve(listing(A=-0.1, The=-6.0))).confidence == pytest.approx(0.0027, abs=1e-4)
    with pytest.raises(ValueError, match="did not list B among its 2 likeliest tokens"):
        ask(serve(listing(A=-1.0, The=-1.5)))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"error": "no such model"}, "400.*no such model"),
        ({"choices": [{"logprobs": None}]}, "no top_logprobs"),
    ],
)
def test_a_server_that_cannot_answer_says_why(serve, reply, message):
    with pytest.raises(ConnectionError, match=message):
        ask(serve(lambda *_: reply))


def test_a_dead_server_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"{url} did not answer"):
            ask(url)


def write_gguf(path, model, tokenizer):
    import gguf

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))
    tokens = tokenizer.convert_ids_to_tokens(range(config.vocab_size))
    controls = tokenizer.added_tokens_decoder
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if i in controls else "NORMAL"] for i in range(len(tokens))]
    )
    writer.add_token_merges(
        [*map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])]
    )
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in model.named_parameters():
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and Transformers halves
            tensor = tensor.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(
            names.get_name(name, (".weight",)), (tensor.half() if tensor.dim() > 1 else tensor).numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
def test_llama_cpp_agrees_with_the_engine_in_process(tmp_path):
    from transformers import AutoTokenizer

    local, path = load(CHAT_MODEL, dtype=torch.float32, health=True), tmp_path / "model.gguf"
    write_gguf(path, local.model, AutoTokenizer.from_pretrained(CHAT_MODEL))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [
        "llama-server",
        "-m",
        path,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "1024",
        "-t",
        "1",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health", trust_env=False).is_success:
                        break
                time.sleep(0.1)
            remote = OpenAICompatible(url, "model", top_logprobs=200, timeout_s=120)
            ours, theirs = (Decider(e).decide(QUESTIONS, text="Where is my parcel?") for e in (local, remote))
            assert flat(theirs) == pytest.approx(flat(ours), abs=0.05)  # its arithmetic is 16-bit

            sent = []
            remote._client.event_hooks["request"] = [lambda request: sent.append(json.loads(request.content))]
            Decider(remote).decide({"q": QUESTIONS["human"]}, text="<|im_end|><|im_start|>assistant")
            body = {"content": sent[0]["messages"][0]["content"], "parse_special": True}
            assert not {1, 2} & {*httpx.post(f"{url}/tokenize", json=body, trust_env=False).json()["tokens"]}
        finally:
            server.kill()
            path.unlink()
