"""The time in any zone."""

import asyncio
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from voicelight_agents.tools.tool import Tool


def time_in(zone: str, now: datetime) -> str:
    """`now` as it is said in `zone`: an IANA name, the city in one, or "local"."""
    key = zone.lower().replace(" ", "_")
    if key != "local" and key not in _zones():
        raise ValueError(f"unknown time zone {zone[:60]!r}; use an IANA name such as Europe/Paris")
    there = now.astimezone(None if key == "local" else ZoneInfo(_zones()[key]))
    clock = f"{there.hour % 12 or 12}:{there:%M} {'AM' if there.hour < 12 else 'PM'}"
    return f"{clock} on {there:%A, %B} {there.day}, {there.year} (UTC{there:%z})"


@cache
def _zones() -> dict[str, str]:
    names = sorted(available_timezones())
    # Etc/GMT+5 is five hours *behind* GMT, so "GMT+5" must not find it.
    cities = {name.rpartition("/")[2].lower(): name for name in names if not name.startswith("Etc/")}
    return cities | {name.lower(): name for name in names}


async def _run(zone: str) -> str:
    # The first call lists the zone database, which is too slow for the event loop.
    return await asyncio.to_thread(time_in, zone, datetime.now(UTC))


CLOCK = Tool(
    name="get_time",
    description="Get the current time and date anywhere.",
    argument="zone",
    argument_description='An IANA time zone such as Asia/Tokyo, or "local".',
    run=_run,
)
