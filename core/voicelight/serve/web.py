"""The service on aiohttp."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from aiohttp import WSMsgType, web
from yarl import URL

from voicelight.evidence.client import wire
from voicelight.serve.access import Refused, is_loopback
from voicelight.serve.service import Reply, Service
from voicelight.serve.settings import Settings

logger = logging.getLogger(__name__)

CLOSE_S = 1.0
_SIGNALS = signal.SIGINT, signal.SIGTERM


class _Socket:
    def __init__(self, socket: web.WebSocketResponse) -> None:
        self._socket = socket

    async def receive(self) -> bytes | str | None:
        message = await self._socket.receive()
        return message.data if message.type in (WSMsgType.BINARY, WSMsgType.TEXT) else None

    async def send(self, message: str) -> None:
        await self._socket.send_str(message)


async def _stream(service: Service, request: web.Request) -> web.StreamResponse:
    # Past twice the limit aiohttp cuts the client off unread; short of that, the service says why.
    socket = web.WebSocketResponse(max_msg_size=2 * wire.LARGEST_MESSAGE, compress=False)
    try:
        with service.admit(request.headers):
            if not socket.can_prepare(request):
                raise Refused(HTTPStatus.BAD_REQUEST, f"{wire.PATH} is a WebSocket")
            await socket.prepare(request)
            code, reason = await service.stream(_Socket(socket))
    except Refused as refused:
        return _response(Reply.refusal(refused))
    with suppress(TimeoutError):
        await asyncio.wait_for(socket.close(code=code, message=reason.encode()), CLOSE_S)
    return socket


def _response(reply: Reply) -> web.Response:
    return web.Response(status=reply.status, headers=reply.headers, body=reply.body)


@asynccontextmanager
async def listening(service: Service, host: str, port: int) -> AsyncIterator[str]:
    """Serves at the address that it yields, and closes the service afterwards."""

    async def handle(request: web.Request) -> web.StreamResponse:
        if request.path == wire.PATH:
            return await _stream(service, request)
        body = request.content.iter_any()
        return _response(await service.respond(request.method, request.path, request.headers, body))

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, auto_decompress=False, shutdown_timeout=CLOSE_S
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
        yield str(URL.build(scheme="http", host=runner.addresses[0][0], port=runner.addresses[0][1]))
    finally:
        await service.aclose()
        await runner.cleanup()


async def serve(options: Settings, host: str, port: int) -> None:
    """Serves until SIGINT or SIGTERM, and then drains. A second signal has its usual effect."""
    service = Service(options, loopback=is_loopback(host))
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[None] = loop.create_future()

    def stop() -> None:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
        stopped.set_result(None)

    with suppress(NotImplementedError):  # Windows, where Ctrl-C stops the server at once
        for number in _SIGNALS:
            loop.add_signal_handler(number, stop)
    async with listening(service, host, port) as url:
        logger.info("Listening at %s", url)
        loading = asyncio.create_task(service.load())
        await asyncio.wait([loading, stopped], return_when=asyncio.FIRST_COMPLETED)
        if loading.done():
            loading.result()
            logger.info("Ready")
        await stopped
        logger.info("Stopping once the calls have ended, or in %g s", options.drain_s)
        await service.drain()
