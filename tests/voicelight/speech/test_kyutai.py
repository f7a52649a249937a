"""The client against the real server, with tones in place of the model."""

import asyncio
import sys
from contextlib import aclosing

import aiohttp
import pytest

from tests.voicelight.speech.stand_ins import WORD_S, kyutai_server
from voicelight.speech import kyutai
from voicelight.speech import kyutai_server as server_module
from voicelight.speech.kyutai import Kyutai, Word


async def text(*pieces, forever=False):
    for piece in pieces:
        yield piece
    if forever:
        await asyncio.Event().wait()


async def words(client, *pieces, forever=False):
    return [item async for item in client.speak(text(*pieces, forever=forever)) if isinstance(item, Word)]


async def test_words_are_joined_from_tokens():
    async with kyutai_server() as server:
        said = await words(Kyutai(server.url), " Hel", "lo", ",\n\nit", "'s ", "", "café")
    assert said == [Word("Hello,", 0), Word("it's", WORD_S), Word("café", 2 * WORD_S)]


async def test_cancelling_stops_the_work_and_gives_the_slot_to_whoever_waits():
    async with kyutai_server(slots=1) as server:
        client = Kyutai(server.url)
        async with aclosing(client.speak(text("word " * 3000))) as speech:
            await anext(speech)
            waiting = asyncio.create_task(words(client, "Next."))
            await anext(speech)
        assert await waiting == [Word("Next.", 0)]
        await server.until_free()
    cancelled, _ = server.engine.said
    assert cancelled.words


async def test_a_full_or_missing_server_is_named(monkeypatch):
    async with kyutai_server(slots=1) as server:
        client = Kyutai(server.url)
        async with aclosing(client.speak(text("a b c d ", forever=True))) as speech:
            await anext(speech)
            monkeypatch.setattr(kyutai, "CONNECT_TIMEOUT_S", 1)
            with pytest.raises(ConnectionError, match="slots are busy"):
                await words(client, "Hello.")
    with pytest.raises(ConnectionError, match="cannot be reached"):
        await words(client, "Hello.")


@pytest.mark.parametrize(
    ("pieces", "reason"),
    [(["x" * 20_001], "limited to 20000"), (["\ud800"], "surrogates"), (["Hello"], "no text came")],
    ids=["long", "surrogate", "stalled"],
)
async def test_bad_text_ends_only_its_own_utterance(monkeypatch, pieces, reason):
    async with kyutai_server(slots=1) as server:
        with monkeypatch.context() as patch, pytest.raises(ConnectionError, match=reason):
            patch.setattr(server_module, "PATIENCE_S", 0.1 if pieces == ["Hello"] else 30)
            await words(Kyutai(server.url), *pieces, forever=True)
        assert await words(Kyutai(server.url), "Fine.")


@pytest.mark.parametrize("message", ["not JSON", "[]", '{"text": 3}'])
async def test_a_malformed_message_gets_an_error(message):
    async with kyutai_server() as server, aiohttp.ClientSession() as session:
        async with session.ws_connect(f"{server.url}/v1/speak") as socket:
            await socket.send_str(message)
            assert "error" in await socket.receive_json()
        await server.until_free()


async def test_a_failed_model_fails_its_callers_and_the_health_check():
    async with kyutai_server() as server, aiohttp.ClientSession() as session:
        server.engine.failure = RuntimeError("out of memory")
        with pytest.raises(ConnectionError, match="out of memory"):
            await words(Kyutai(server.url), "Hello.")
        assert (await session.get(f"{server.url.replace('ws', 'http')}/healthz")).status == 500


async def test_the_token_is_checked_and_web_pages_are_refused():
    async with kyutai_server(token="secret") as server, aiohttp.ClientSession() as session:
        assert await words(Kyutai(server.url, "secret"), "Hello.")
        with pytest.raises(ConnectionError, match="TOKEN is missing or wrong"):
            await words(Kyutai(server.url, "other"), "Hello.")
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            headers = {"Authorization": "Bearer secret"}
            await session.ws_connect(f"{server.url}/v1/speak", origin="http://localhost", headers=headers)


def test_an_open_address_needs_a_token(monkeypatch, capsys):
    monkeypatch.delenv(kyutai.TOKEN_VARIABLE, raising=False)
    monkeypatch.setattr(sys, "argv", ["kyutai_server.py", "--host", "0.0.0.0"])
    with pytest.raises(SystemExit):
        server_module.main()
    assert kyutai.TOKEN_VARIABLE in capsys.readouterr().err
