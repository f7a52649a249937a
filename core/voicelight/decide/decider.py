"""`Decider`: checks what is asked, and has an engine answer it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from threading import Lock

import numpy as np

from voicelight.audio import SAMPLE_RATE, Samples, read
from voicelight.decide import models
from voicelight.decide.engine import Engine, Job
from voicelight.decide.questions import Answer, Question
from voicelight.decide.readout import readout

LONGEST_AUDIO_S = 120
LONGEST_TEXT = 100_000  # characters of transcript and context
MOST_QUESTIONS = 256


@dataclass(frozen=True)
class Request:
    """Questions about one turn. Creating one checks it, so a bad one never spoils a batch.

    Attributes:
        questions: By name.
        text: The transcript.
        audio: Mono float samples at 16 kHz, or the path of a file in any common format.
        context: What came before, such as the agent's last words.
    """

    questions: Mapping[str, Question]
    _: KW_ONLY
    text: str | None = None
    audio: Samples | Path | str | None = None
    context: str = ""

    def __post_init__(self) -> None:
        check_questions(self.questions)
        if self.audio is None and not (self.text or "").strip():
            raise ValueError("there is nothing to decide about: give text, audio or both")
        if (length := len(self.text or "") + len(self.context)) > LONGEST_TEXT:
            raise ValueError(f"text and context have {length} characters; the limit is {LONGEST_TEXT}")
        if self.audio is not None:
            object.__setattr__(self, "audio", _checked(self.audio))


class Decider:
    """Answers typed questions about a turn. One can serve many calls and threads.

    Args:
        model: An `Engine`, or the hub name or folder of a DuplexJev checkpoint, a chat model or a T5.
            By default a small embedded model, downloaded on first use.
        orders: Average over this many orders of the options. Each costs as much as another question.
        temperature: Divides the logits. `voicelight eval decisions` finds the one that calibrates a model.
        recogniser: Transcribes audio for a model that cannot hear. By default a local Whisper.
    """

    def __init__(
        self,
        model: Engine | Path | str | None = None,
        *,
        orders: int = 1,
        temperature: float = 1.0,
        recogniser: Callable[[Samples], str] | None = None,
    ) -> None:
        if orders < 1 or not temperature > 0:
            raise ValueError(f"orders and temperature must be positive, not {orders} and {temperature}")
        self._model, self._orders, self._temperature = model, orders, temperature
        self._recogniser = recogniser or models.transcribe
        self._loading = Lock()

    @property
    def name(self) -> str:
        model = self._model or models.DEFAULT
        return str(model) if isinstance(model, str | Path) else model.name

    def load(self) -> Engine:
        """Open the model now, so that the first turn is as quick as the rest. Blocks."""
        with self._loading:
            if self._model is None or isinstance(self._model, str | Path):
                self._model = models.open_engine(self.name)
            return self._model

    def decide(
        self,
        questions: Mapping[str, Question],
        *,
        text: str | None = None,
        audio: Samples | Path | str | None = None,
        context: str | None = None,
    ) -> dict[str, Answer]:
        """The answers by name. Blocks. The arguments are those of `Request`."""
        return self.decide_batch([Request(questions, text=text, audio=audio, context=context or "")])[0]

    def decide_batch(self, requests: Sequence[Request]) -> list[dict[str, Answer]]:
        """Answer about the turns of many calls at once. The answers are those of `decide`."""
        engine = self.load()
        jobs = [self._job(request, engine) for request in requests]
        readouts = {
            (row, name): readout(
                question, width=engine.width, orders=self._orders, temperature=self._temperature
            )
            for row, request in enumerate(requests)
            for name, question in request.questions.items()
            if jobs[row].text or jobs[row].audio is not None
        }
        waiting = {key: next(steps) for key, steps in readouts.items()}
        answers: dict[tuple[int, str], Answer] = {}
        while waiting:
            asks = [
                [ask for name in request.questions for ask in waiting.get((row, name), ())]
                for row, request in enumerate(requests)
            ]
            read_jobs = engine.read([replace(job, asks=a) for job, a in zip(jobs, asks, strict=True) if a])
            readings = (reading for job in read_jobs for reading in job)
            for key, asked in list(waiting.items()):
                try:
                    waiting[key] = readouts[key].send([next(readings) for _ in asked])
                except StopIteration as done:
                    answers[key] = done.value
                    del waiting[key]
        return [
            {name: answers.get((row, name), question.no_answer) for name, question in r.questions.items()}
            for row, r in enumerate(requests)
        ]

    def _job(self, request: Request, engine: Engine) -> Job:
        text = (request.text or "").strip() or None
        samples = request.audio if isinstance(request.audio, np.ndarray) else None
        if engine.hears or samples is None:
            return Job((), text, samples, request.context)
        return Job((), text or self._recogniser(samples), None, request.context)


def check_questions(questions: Mapping[str, Question]) -> None:
    if not isinstance(questions, Mapping) or not all(isinstance(q, Question) for q in questions.values()):
        raise ValueError("questions must map names to questions, like {'done': YesNo('Is that all?')}")
    if not 1 <= len(questions) <= MOST_QUESTIONS:
        raise ValueError(f"ask 1 to {MOST_QUESTIONS} questions at a time, not {len(questions)}")


def _checked(audio: Samples | Path | str) -> Samples:
    samples = read(audio) if isinstance(audio, str | Path) else np.asarray(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise ValueError(f"audio must be mono float samples, not {samples.dtype} of shape {samples.shape}")
    if not len(samples):
        raise ValueError("the audio is empty")
    if (seconds := len(samples) / SAMPLE_RATE) > LONGEST_AUDIO_S:
        raise ValueError(f"the audio lasts {seconds:.0f} s; the limit is {LONGEST_AUDIO_S} s")
    if not np.isfinite(samples).all():
        raise ValueError("the audio has samples that are not finite")
    return samples.astype(np.float32, copy=False)
