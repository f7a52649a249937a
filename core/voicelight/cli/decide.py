"""`voicelight decide` and `voicelight eval decisions`."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, TypeVar

import typer
from rich.console import Console
from rich.progress import track

from voicelight.decide import Choice, Decider, Question, Request, Score, YesNo
from voicelight.decide.wire import answers_to_json, questions_from_json
from voicelight.speech.key import llm_api_key

Item = TypeVar("Item")

Model = Annotated[str | None, typer.Option(help="A hub name or folder, or the name that a server serves.")]
ChatUrl = Annotated[str | None, typer.Option(help="An OpenAI-compatible server, like http://host:8080/v1.")]
VllmUrl = Annotated[str | None, typer.Option(help="A vLLM server, like http://host:8000/v1.")]
ApiKey = Annotated[str | None, typer.Option(help="The server's key. By default VOICELIGHT_LLM_API_KEY.")]
Orders = Annotated[int, typer.Option(min=1, help="Average over this many orders of the options.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON lines.")]

_STDERR = Console(stderr=True)
_ASK = (
    'A yes/no "Is it urgent?", a choice "What for? refund | delivery", or a scale "How bad? mild < severe".'
)


def decide(
    files: Annotated[list[Path] | None, typer.Argument(help="Recordings, or transcripts (.txt).")] = None,
    ask: Annotated[list[str] | None, typer.Option(help=f"{_ASK} May be repeated.")] = None,
    questions: Annotated[Path | None, typer.Option(help="A JSON file of questions by name.")] = None,
    text: Annotated[str | None, typer.Option(help="A transcript, alone or of the one recording.")] = None,
    context: Annotated[str, typer.Option(help="What was said before.")] = "",
    model: Model = None,
    url: ChatUrl = None,
    vllm: VllmUrl = None,
    api_key: ApiKey = None,
    orders: Orders = 1,
    as_json: AsJson = False,
) -> None:
    """Answer typed questions about what a caller said."""
    asked = (_read_questions(questions) if questions else {}) | {line: _parse(line) for line in ask or []}
    if not asked:
        raise ValueError(f"give --ask or --questions. {_ASK}")
    if text is not None and (len(files or []) > 1 or any(map(_is_transcript, files or []))):
        raise ValueError("--text is the transcript of at most one recording")
    decider = _decider(model, url, vllm, api_key, orders)
    turns: list[Path | None] = [*files] if files else [None]
    for file in _progress(turns, "Deciding"):
        try:
            if file and _is_transcript(file):
                request = Request(asked, text=file.read_text("utf-8-sig"), context=context)
            else:
                request = Request(asked, text=text, audio=file, context=context)
        except ValueError as error:
            raise ValueError(f"{file}: {error}" if file and str(file) not in str(error) else error) from None
        [answers] = decider.decide_batch([request])
        if as_json:
            print(json.dumps({"file": file and str(file), "answers": answers_to_json(answers)}))
            continue
        for name, answer in answers.items():
            best = max(answer.probabilities, key=answer.probabilities.__getitem__)
            columns = file, asked[name].text, "(abstains)" if answer.value is None else best
            print(*filter(None, columns), f"{answer.confidence:.2f}", sep="  ")


def evaluate(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Holds intents/ and audio/.")],
    suite: Annotated[list[str] | None, typer.Option(help="May be repeated. By default clinc-4.")] = None,
    split: Annotated[str, typer.Option(help="dev or test.")] = "test",
    cases: Annotated[int, typer.Option(min=1, help="The most cases of each suite.")] = 500,
    model: Model = None,
    url: ChatUrl = None,
    vllm: VllmUrl = None,
    api_key: ApiKey = None,
    orders: Orders = 1,
    as_json: AsJson = False,
) -> None:
    """Measure a decider's accuracy and calibration on public data."""
    from voicelight.training.decisions import measure, suites

    if split not in ("dev", "test"):
        raise ValueError(f"--split is dev or test, not {split!r}")
    drawn = {name: suites.cases(name, data, split, cases) for name in suite or ["clinc-4"]}
    decider = _decider(model, url, vllm, api_key, orders)
    for name, asked in drawn.items():
        report = measure.report(list(_progress(measure.answers(decider, asked), name, len(asked))))
        line = (
            f"{name:15} {report.cases:5} cases  accuracy {report.accuracy:6.1%}  "
            f"calibration error {report.calibration_error:.3f}  best temperature {report.temperature:.2f}"
        )
        print(json.dumps({"suite": name, **asdict(report)}) if as_json else line, flush=True)


def _decider(model: str | None, url: str | None, vllm: str | None, key: str | None, orders: int) -> Decider:
    if not (address := url or vllm):
        return Decider(model, orders=orders)
    if not model or (url and vllm):
        raise ValueError("a server takes --model, and either --url or --vllm")
    from voicelight.decide.servers import OpenAICompatible, Vllm

    key = llm_api_key() if key is None else key
    return Decider((Vllm if vllm else OpenAICompatible)(address, model, api_key=key), orders=orders)


def _parse(line: str) -> Question:
    separator = "|" if "|" in line else "<"
    if not (found := re.fullmatch(r"([^|<]*[?:])(.*[|<].*)", line, re.DOTALL)):
        if separator == "|" or re.search(r"\?\s*\w", line):
            raise ValueError(f"cannot tell the question from its options in {line!r}. {_ASK}")
        return YesNo(line)
    options = [option.strip() for option in found[2].split(separator)]
    return Choice(found[1], options) if separator == "|" else Score(found[1], options)


def _read_questions(path: Path) -> dict[str, Question]:
    try:
        return questions_from_json(json.loads(path.read_bytes()))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _is_transcript(file: Path) -> bool:
    return file.suffix.lower() == ".txt"


def _progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    return track(items, description, total, console=_STDERR, transient=True, disable=not _STDERR.is_terminal)
