"""The figures of docs/decisions.md and docs/connector.md: `python -m benchmarks.decisions --help`."""

import itertools
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks import duplexjev_peer as peer
from voicelight import Choice, Decider, YesNo, audio
from voicelight.decide.engine import Ask, Job, log_softmax

app = typer.Typer(no_args_is_help=True, add_completion=False)

TURN = "Hi, I ordered a lamp two weeks ago and it still hasn't arrived."
TEN = {
    "intent": Choice(
        "What does the caller want?", ["refund", "delivery status", "new order", "something else"]
    ),
    "team": Choice("Which team should take the call?", ["billing", "shipping", "technical support"]),
    "mood": Choice("How does the caller feel?", ["calm", "annoyed", "angry"]),
    "product": Choice("What is the product?", ["furniture", "lighting", "clothing", "electronics"]),
    "act": Choice("What is the caller doing?", ["asking", "complaining", "agreeing", "chatting"]),
    "human": YesNo("Is the caller asking for a person?"),
    "urgent": YesNo("Is this urgent?"),
    "cancel": YesNo("Does the caller want to cancel?"),
    "date": YesNo("Does the caller mention a date?"),
    "done": YesNo("Does the caller want to end the call?"),
}


def questions(count):
    return {f"{name}{i}": q for i, (name, q) in zip(range(count), itertools.cycle(TEN.items()))}


def dialogue(tokens):
    """About this many of SmolLM2's tokens."""
    line = "User: I would like to ask about my account.\nAssistant: Of course, what would you like to know?\n"
    return line * round(tokens / 26)


def median_s(call, repeats=3):
    times = []
    for repeat in range(repeats):
        began = time.perf_counter()
        call(repeat)
        times.append(time.perf_counter() - began)
    return statistics.median(times)


@app.command()
def embedded(recording: Path, model: str | None = None):
    """The default decider's latency, from text and from a recording. Each repeat has new words."""
    decider, samples = Decider(model), audio.read(recording)
    decider.decide(TEN, audio=samples)
    for count in (1, 10, 50):
        seconds = median_s(lambda i, n=count: decider.decide(questions(n), text=f"{TURN} {n + i}"), 7)
        print(f"{count} questions, text: {seconds * 1000:.0f} ms")
    seconds = median_s(lambda _: decider.decide(TEN, audio=samples))
    print(f"10 questions, {len(samples) / audio.SAMPLE_RATE:.1f} s of audio: {seconds * 1000:.0f} ms")


@app.command()
def generation(model: str = peer.CHAT_MODEL):
    """Ten decisions against generating them as JSON, held to the length of a right, compact answer."""
    from transformers import AutoTokenizer

    from voicelight.decide.loader import load

    engine, tokenizer = load(model), AutoTokenizer.from_pretrained(model)
    decider = Decider(engine)
    decider.decide(TEN, text="Warm up.")
    length = len(tokenizer.encode(json.dumps({name: next(iter(q.wordings)) for name, q in TEN.items()})))
    listing = "\n".join(f"{name}: {q.text} ({', '.join(q.wordings)})" for name, q in TEN.items())

    def generate(context):
        content = f"{context}\nThe user said: {TURN}\n\n{listing}\n\nAnswer with one JSON object."
        chat = [{"role": "user", "content": content}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        engine.model.generate(**inputs, min_new_tokens=length, max_new_tokens=length, do_sample=False)

    def read(context):
        engine.forget()
        decider.decide(TEN, text=TURN, context=context)

    for context in (dialogue(0), dialogue(1_500)):
        theirs, ours = (median_s(lambda _, f=f, c=context: f(c)) for f in (generate, read))
        kept = median_s(lambda i, c=context: decider.decide(TEN, text=f"{i}. {TURN}", context=c))
        print(
            f"{len(tokenizer.encode(context))} tokens of context: JSON ({length} tokens) {theirs:.2f} s, "
            f"readout {ours:.2f} s ({theirs / ours:.1f}x), with the context kept {kept:.2f} s"
        )


@app.command()
def packing(model: str = peer.CHAT_MODEL, context_tokens: int = 200, count: list[int] | None = None):
    """Packed against one by one, where every question reads the turn and its context again."""
    from voicelight.decide.loader import load

    engine, context = load(model), dialogue(context_tokens)
    decider = Decider(engine)
    decider.decide(TEN, text="Warm up.")

    def ask(*groups):
        for group in groups:
            engine.forget()
            decider.decide(group, text=TURN, context=context)

    for asked in map(questions, count or (10, 50, 100)):
        packed = median_s(lambda _, a=asked: ask(a), 3 if len(asked) < 100 else 1)
        single = median_s(lambda _, a=asked: ask(*({name: q} for name, q in a.items())), 1)
        print(f"{len(asked)} questions: packed {packed:.2f} s, singly {single:.2f} s, {single / packed:.1f}x")


@app.command()
def package(python: Path, tiny: bool = False):
    """Against the `duplexjev` package in the environment of `python`: ten questions on 3 s of audio."""
    import torch

    from voicelight.decide.loader import load

    asked = [(q.text, list(q.wordings)) for q in TEN.values()]
    # A warm-up, three first turns, and three turns late in a call, each with a longer context.
    turns = [(3.0, "")] * 4 + [(3.0, dialogue(1_500 + 26 * turn)) for turn in range(3)]
    with tempfile.TemporaryDirectory() as folder:
        peer.build(folder, tiny=tiny)
        for dtype in ("float32", "bfloat16"):
            theirs = peer.ask(python, folder, asked, turns, dtype=dtype)
            engine, ours, worst = load(folder, dtype=getattr(torch, dtype)), [], 0.0
            for (seconds, context), result in zip(turns, theirs, strict=True):
                asks = [
                    Ask(text, tuple(shown)) for (text, _), shown in zip(asked, result["shown"], strict=True)
                ]
                began = time.perf_counter()
                [readings] = engine.read([Job(asks, audio=peer.noise(seconds), context=context)])
                ours.append(time.perf_counter() - began)
                for reading, shown in zip(readings, result["shown"], strict=True):
                    worst = max(worst, np.abs(np.exp(log_softmax(reading.logits)) - [*shown.values()]).max())
            for name, span in (("no context", slice(1, 4)), ("late in a call", slice(5, None))):
                a, b = statistics.median(r["seconds"] for r in theirs[span]), statistics.median(ours[span])
                print(f"{dtype}, {name}: duplexjev {a:.2f} s, ours {b:.2f} s, {a / b:.1f}x")
            print(f"{dtype}: probabilities differ by at most {worst:.1e}")


@app.command()
def weights(data: Path, cases: int = 150):
    """Fit the embedded engine's weights on the dev split. Every suite counts equally."""
    from scipy.optimize import minimize

    from voicelight.training.decisions import suites

    engine = Decider().load()
    by_kind = {
        "choice": ["clinc-4", "banking-4", "clinc-other", "clinc-150", "written-choice"],
        "yes_no": ["yes-no", "written-yes-no", "rare-yes"],
    }
    for kind, names in by_kind.items():
        rows = []
        for drawn in (suites.cases(name, data, "dev", cases) for name in names):
            jobs = [
                Job([Ask(c.question.text, (*c.question.wordings.values(),), kind)], c.text) for c in drawn
            ]
            for features, case in zip(engine.features(jobs), drawn, strict=True):
                rows.append((features.values, [*case.question.wordings].index(case.truth), 1 / len(drawn)))
        fit = minimize(lambda w, r=rows: -sum(s * log_softmax(x @ w)[y] for x, y, s in r), np.zeros(4))
        print(kind, fit.x.round(2))


@app.command()
def objectives(corpora: list[Path]):
    """Each objective from scratch, for the same steps on the same clips."""
    from voicelight.training.decisions.trainer import Recipe, Trainer

    trainer = Trainer(corpora, encoder="openai/whisper-tiny", llm=Decider().name)

    def show(name, scores):
        print(f"{name:14}", *(f"{task} {score:.1%}" for task, score in scores.items()), sep="  ", flush=True)

    print("test clips:", trainer.test_clips())
    for layer in ("last", "middle"):
        show(f"probe, {layer}", trainer.probes(layer))
    for variant, objective in (("B", "distil"), ("B", "answer"), ("B", "mixed"), ("A", "answer")):
        show(f"{variant}, {objective}", trainer.accuracy(trainer.train(Recipe(objective, variant))))


if __name__ == "__main__":
    app()
