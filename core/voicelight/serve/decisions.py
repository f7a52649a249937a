"""The server's side of `POST /v1/decide`."""

import asyncio
import logging
from collections.abc import AsyncIterable
from http import HTTPStatus
from typing import Any

from voicelight.decide import Answer, Decider, Request
from voicelight.decide.remote import request_from_json
from voicelight.decide.wire import answers_to_json
from voicelight.serve import settings
from voicelight.serve.access import Refused
from voicelight.serve.batcher import Batcher
from voicelight.serve.metrics import Metrics
from voicelight.serve.settings import Settings

logger = logging.getLogger(__name__)

LARGEST_BATCH = 8


class Decisions:
    def __init__(self, options: Settings, metrics: Metrics, decider: Decider | None = None) -> None:
        self.decider = decider or Decider(options.decider)
        self.off = None if options.decisions else "decisions are turned off"
        self.batcher: Batcher[Request, dict[str, Answer]] = Batcher(
            "decider", self._decide, metrics, largest=LARGEST_BATCH, tick_s=options.decide_tick_ms / 1000
        )
        self._options = options

    def load(self) -> None:
        """Blocks. Only a model that was asked for by name has to load."""
        try:
            if not self.off:
                self.decider.load()
        except (ImportError, OSError) as error:
            if self._options.decider:
                raise
            missing = isinstance(error, ImportError)
            self.off = "the decide extra is not installed" if missing else "the decider did not load"
            logger.warning("Serving evidence only: %s (%s)", self.off, error)

    async def answer(self, body: AsyncIterable[bytes]) -> dict[str, Any]:
        self._admit()
        data = await _read(body)
        try:
            request = await asyncio.to_thread(request_from_json, data)
            _check_size(request)
            # Again, since a client holds no place in the queue while it uploads.
            self._admit()
            answers = await self.batcher.submit(request)
        except ValueError as error:
            raise Refused(HTTPStatus.BAD_REQUEST, str(error)) from None
        return {"model": self.decider.name, "answers": answers_to_json(answers)}

    def _admit(self) -> None:
        if self.off:
            raise Refused(HTTPStatus.NOT_IMPLEMENTED, f"this server makes no decisions: {self.off}")
        if self.batcher.waiting >= self._options.max_queue:
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, f"{self.batcher.waiting} requests are waiting")

    def _decide(self, requests: list[Request]) -> list[dict[str, Answer] | Exception]:
        try:
            return [*self.decider.decide_batch(requests)]
        except ValueError as error:
            # The model could not take one of them, such as a prompt past its length.
            return [error] if len(requests) == 1 else [self._decide([request])[0] for request in requests]


async def _read(body: AsyncIterable[bytes]) -> bytes:
    data = bytearray()
    try:
        async with asyncio.timeout(settings.UPLOAD_S):
            async for chunk in body:
                data += chunk
                _at_most(len(data), settings.LARGEST_BODY, "bytes")
    except TimeoutError:
        raise Refused(HTTPStatus.REQUEST_TIMEOUT, f"the body took over {settings.UPLOAD_S:g} s") from None
    return bytes(data)


def _check_size(request: Request) -> None:
    """Tighter than a decider's own limits, since every call waits behind a request."""
    questions = request.questions.values()
    _at_most(len(questions), settings.MOST_QUESTIONS, "questions")
    _at_most(sum(len(question.wordings) for question in questions), settings.MOST_OPTIONS, "options")
    _at_most(len(request.text or "") + len(request.context), settings.LONGEST_TEXT, "characters of text")


def _at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a request holds at most {limit} {what}")
