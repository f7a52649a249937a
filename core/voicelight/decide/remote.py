"""Decisions from `voicelight serve`, and the JSON of a request to it."""

import logging
import ssl
import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from voicelight.audio import from_pcm, to_pcm
from voicelight.decide.decider import Decider, Request
from voicelight.decide.questions import Answer
from voicelight.decide.wire import questions_from_json, questions_to_json
from voicelight.evidence.client.wire import credentials

if TYPE_CHECKING:
    import httpx

logger = logging.getLogger(__name__)

PATH = "/v1/decide"
PATIENCE_S = 3.0
REST_S = 5.0  # After a failure, turns do not each wait for the server to fail again.


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    questions: Any
    text: str | None = None
    audio: str | None = None  # 16 kHz mono 16-bit PCM, in base64
    context: str | None = None


class _Reply(BaseModel):
    answers: dict[str, Answer]


def request_to_json(request: Request) -> dict[str, Any]:
    samples: Any = request.audio
    audio = None if samples is None else b64encode(to_pcm(samples)).decode()
    questions = questions_to_json(request.questions)
    return _Body(questions=questions, text=request.text, audio=audio, context=request.context).model_dump()


def request_from_json(data: bytes) -> Request:
    """Anything wrong with it is a one-line ValueError."""
    try:
        body = _Body.model_validate_json(data.removeprefix(b"\xef\xbb\xbf"))
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, problem['loc'])) or 'body'}: {problem['msg']}") from None
    try:
        pcm = None if body.audio is None else b64decode("".join(body.audio.split()), validate=True)
        if pcm and pcm.startswith((b"RIFF", b"OggS", b"fLaC", b"ID3")):
            raise ValueError("this is a file with a header")
        audio = None if pcm is None else from_pcm(pcm)
    except ValueError as error:
        raise ValueError(f"audio must be bare 16 kHz mono 16-bit PCM in base64: {error}") from None
    questions = questions_from_json(body.questions)
    return Request(questions, text=body.text, audio=audio, context=body.context or "")


class RemoteDecider(Decider):
    """Asks the server at this address. The embedded model answers when the server does not.

    That model is opened when it is first needed, or by `load`.
    """

    def __init__(self, server: str) -> None:
        super().__init__()
        self.failures = 0
        self._server = server
        self._rest_until = 0.0

    def decide_batch(self, requests: Sequence[Request]) -> list[dict[str, Answer]]:
        if time.monotonic() < self._rest_until:
            return super().decide_batch(requests)
        try:
            return [self._ask(request) for request in requests]
        except ConnectionError as error:
            self.failures += 1
            cause = f"{self._server} made no decision: {error}"
        try:
            self.load()
        except ImportError:
            raise ConnectionError(f"{cause}; with the decide extra, a local model would stand in") from None
        if self.failures == 1:
            logger.warning("Deciding locally, since %s", cause)
        self._rest_until = time.monotonic() + REST_S
        return super().decide_batch(requests)

    def _ask(self, request: Request) -> dict[str, Answer]:
        import httpx

        url, body = self._server.rstrip("/") + PATH, request_to_json(request)
        try:
            response = _client().post(url, json=body, headers=credentials(), timeout=PATIENCE_S)
        except httpx.HTTPError as error:
            raise ConnectionError(str(error) or type(error).__name__) from None
        try:
            answers = _Reply.model_validate_json(response.content).answers
            return {name: answers[name] for name in request.questions}
        except (ValidationError, KeyError):
            raise ConnectionError(f"status {response.status_code}, {response.text[:200]}") from None


@cache
def _client() -> "httpx.Client":
    import httpx

    # The environment's proxy is not the address that the user chose to send the caller's words to.
    return httpx.Client(trust_env=False, verify=ssl.create_default_context())
