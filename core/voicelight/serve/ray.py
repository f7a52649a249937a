"""The service as a Ray Serve application: `serve run voicelight.serve.ray:build`."""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from ray import serve
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from voicelight.evidence.client import wire
from voicelight.serve.access import Refused
from voicelight.serve.service import Service
from voicelight.serve.settings import Settings

TARGET_LOAD = 0.7  # leaves room for the calls that arrive while another replica starts


class _Socket:
    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket

    async def receive(self) -> bytes | str | None:
        message = await self._socket.receive()
        data: bytes | str | None = message.get("bytes")
        return message.get("text") if data is None else data

    async def send(self, message: str) -> None:
        await self._socket.send_text(message)


class Replica:
    async def __init__(self, options: Settings) -> None:  # type: ignore[misc]
        # Ray chooses the address, and by default every interface, so there is always a token.
        self._service = Service(options, loopback=False)
        await self._service.load()

    def __serve_build_asgi_app__(self) -> Starlette:
        anything = Route("/{path:path}", self._respond, methods=["GET", "POST"])
        return Starlette(routes=[WebSocketRoute(wire.PATH, self._stream), anything])

    async def _respond(self, request: Request) -> Response:
        path = "/" + request.path_params["path"]
        reply = await self._service.respond(request.method, path, request.headers, request.stream())
        return Response(reply.body, reply.status, reply.headers)

    async def _stream(self, socket: WebSocket) -> None:
        try:
            with self._service.admit(socket.headers):
                await socket.accept()
                code, reason = await self._service.stream(_Socket(socket))
        except Refused as refused:
            code, reason = refused.close_code, str(refused)
        with suppress(WebSocketDisconnect):
            await socket.close(code, reason)


def build(arguments: dict[str, Any]) -> serve.Application:
    """The arguments are the fields of `Settings`, with `min_replicas` and `max_replicas`."""
    fields = dict(arguments)
    scaling = {"min_replicas": fields.pop("min_replicas", 2), "max_replicas": fields.pop("max_replicas", 200)}
    if unknown := fields.keys() - Settings.__dataclass_fields__.keys():
        raise ValueError(f"unknown arguments: {', '.join(sorted(unknown))}")
    options = TypeAdapter(Settings).validate_python(fields)
    deployment = serve.deployment(
        name="VoiceLight",
        # An open stream counts as an ongoing request, so Ray balances and scales by calls.
        max_ongoing_requests=options.max_streams + (options.max_queue if options.decisions else 0),
        max_queued_requests=options.max_streams,
        autoscaling_config={
            **scaling,
            "target_ongoing_requests": TARGET_LOAD * options.max_streams,
            "upscale_delay_s": 5,
        },
        graceful_shutdown_timeout_s=options.drain_s,
        logging_config={"enable_access_log": False},
    )(serve.ingress()(Replica))
    application: serve.Application = deployment.bind(options)
    return application
