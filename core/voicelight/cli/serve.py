"""`voicelight serve`."""

import asyncio
import logging
from typing import Annotated

from typer import Option

from voicelight.serve.settings import PORT, Settings

_DEFAULT = Settings()


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = PORT,
    host: Annotated[str, Option(help="Any but a loopback address needs VOICELIGHT_TOKEN.")] = "127.0.0.1",
    max_streams: Annotated[int, Option(help="Calls held at once.")] = _DEFAULT.max_streams,
    max_queue: Annotated[int, Option(help="Decision requests that may wait.")] = _DEFAULT.max_queue,
    tick_ms: Annotated[float, Option(help="Batch evidence this often; 0 is on demand.")] = _DEFAULT.tick_ms,
    decide_tick_ms: Annotated[float, Option(help="The same for decisions.")] = _DEFAULT.decide_tick_ms,
    decisions: Annotated[bool, Option(help="Answer POST /v1/decide, given the decide extra.")] = True,
    decider: Annotated[str | None, Option(help="A hub name or folder, not the embedded model.")] = None,
    drain_s: Annotated[float, Option(help="How long calls may go on after SIGTERM.")] = _DEFAULT.drain_s,
) -> None:
    """Serve evidence and decisions to many calls, which name this server in Config(server=...)."""
    from voicelight.serve import web

    options = Settings(
        max_streams=max_streams,
        max_queue=max_queue,
        tick_ms=tick_ms,
        decide_tick_ms=decide_tick_ms,
        decisions=decisions,
        decider=decider,
        drain_s=drain_s,
    )
    logging.basicConfig(format="%(message)s")
    web.logger.setLevel(logging.INFO)
    asyncio.run(web.serve(options, host, port))
