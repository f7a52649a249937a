"""The demo's web server: the page, and one WebRTC call at a time."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pipecat.frames.frames import TTSSpeakFrame
from pipecat.processors.frameworks.rtvi.models import ServerMessage
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport
from pydantic import BaseModel, Field

from voicelight.observe import eventlog, timeline
from voicelight_agents.agent import GREETING, Agent
from voicelight_agents.demo import caller
from voicelight_agents.pipeline import Call

HOSTS = ("127.0.0.1", "localhost")
POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"


class Offer(BaseModel):
    sdp: str = Field(max_length=100_000)
    stock: bool = False


def create_app(agent: Agent) -> FastAPI:
    calls: dict[asyncio.Task[None], SmallWebRTCConnection] = {}

    async def hang_up() -> None:
        for task, connection in list(calls.items()):
            task.cancel()
            await connection.disconnect()
            await asyncio.wait([task])

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        await hang_up()

    app = FastAPI(lifespan=lifespan, openapi_url=None)
    app.middleware("http")(_only_this_page)
    script = cache(caller.script)

    @app.post("/api/call")
    async def start_call(offer: Offer) -> dict[str, str]:
        connection = await _answer(offer.sdp)
        # The models serve one reply at a time, so a second call would only slow both.
        await hang_up()
        task = asyncio.create_task(_talk(agent, connection, stock=offer.stock))
        calls[task] = connection
        task.add_done_callback(calls.pop)
        return {"type": "answer", "sdp": connection.pc.localDescription.sdp}

    @app.post("/api/caller")
    def synthesised_caller() -> list[dict[str, Any]]:
        return script()

    app.mount("/timeline", StaticFiles(directory=timeline.ASSETS))
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    return app


async def _only_this_page(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    """Any site can send a browser to 127.0.0.1, or point a name of its own at it."""
    host = request.headers.get("host", "")
    if host.partition(":")[0] not in HOSTS or request.headers.get("origin") not in (None, f"http://{host}"):
        return PlainTextResponse("The demo answers only its own page, on 127.0.0.1.", 403)
    response = await respond(request)
    response.headers["Content-Security-Policy"] = POLICY
    return response


async def _answer(sdp: str) -> SmallWebRTCConnection:
    connection = SmallWebRTCConnection(ice_servers=[])
    try:
        if "m=audio" not in sdp:
            raise ValueError("it has no audio")
        await connection.initialize(sdp, "offer")
    except Exception as error:  # aiortc's parser raises whatever the bad line leads to.
        await connection.disconnect()
        raise HTTPException(400, f"This WebRTC offer cannot be answered: {error}") from error
    return connection


async def _talk(agent: Agent, connection: SmallWebRTCConnection, *, stock: bool) -> None:
    params = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_out_10ms_chunks=2)
    transport = SmallWebRTCTransport(connection, params)

    def send(record: eventlog.Record) -> None:
        message = ServerMessage(data={"type": "voicelight-record", "record": eventlog.record(record)})
        connection.send_app_message(message.model_dump())

    call = Call(agent, transport, send, stock=stock)

    async def greet(*_: Any) -> None:
        await call.worker.queue_frame(TTSSpeakFrame(GREETING))

    async def end(*_: Any) -> None:
        await call.worker.cancel()

    call.worker.rtvi.add_event_handler("on_client_ready", greet)
    transport.add_event_handler("on_client_disconnected", end)
    await call.run()
