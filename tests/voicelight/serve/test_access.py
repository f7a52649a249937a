import aiohttp
import pytest

from voicelight.evidence.client import wire
from voicelight.serve.access import Access, is_loopback


async def statuses(server, headers):
    """Of a stream, the metrics, and a decision, which this server does not make."""
    try:
        await server.stream(headers=headers)
        stream = 101
    except aiohttp.WSServerHandshakeError as refusal:
        stream = refusal.status
    async with (
        server.http.get("/metrics", headers=headers) as metrics,
        server.http.post("/v1/decide", headers=headers, data="{}") as decision,
    ):
        return stream, metrics.status, decision.status


@pytest.mark.parametrize("host", ["127.0.0.1:8790", "localhost", "[::1]:8790"])
async def test_local_programs_need_no_token(start, host):
    assert await statuses(await start(), {"Host": host}) == (101, 200, 501)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Origin": "http://localhost:3000"},
        {"Host": "page.example:8790"},
        {"Host": "127.0.0.1.page.example"},
        {"X-Forwarded-For": "192.0.2.1"},
    ],
)
async def test_web_pages_and_proxied_clients_do(start, headers):
    assert await statuses(await start(), headers) == (403, 403, 403)


async def test_a_token_guards_all_but_the_health_check(start, token):
    server = await start()
    for wrong in ("", "Bearer", f"Bearer {token}x", f"Basic {token}", "Bearer é"):
        assert await statuses(server, {"Authorization": wrong}) == (401, 401, 401)
    assert await statuses(server, {"Authorization": f"Bearer {token}", "Host": "turns"}) == (101, 200, 501)
    async with server.http.get("/healthz") as health:
        assert (health.status, await health.json()) == (200, {"status": "ok", "decisions": False})


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "turns.example"])
def test_any_other_address_needs_a_token(host):
    with pytest.raises(ValueError, match="needs a token: set VOICELIGHT_TOKEN"):
        Access(None, loopback=is_loopback(host))


def test_a_token_is_checked_but_never_repeated(monkeypatch):
    with pytest.raises(ValueError, match="at least 16"):
        Access("short", loopback=True)
    monkeypatch.setenv(wire.TOKEN_VARIABLE, "saved-from-a-file\r\n")
    assert wire.token() == "saved-from-a-file"
    monkeypatch.setenv(wire.TOKEN_VARIABLE, "hunter2\nhunter2")
    with pytest.raises(ValueError, match="printable ASCII") as error:
        wire.token()
    assert "hunter2" not in str(error.value)
