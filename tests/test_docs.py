"""Every Python snippet in the docs runs, every command parses, and every link leads somewhere."""

import ast
import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer
from livekit.plugins import openai as livekit_openai
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport

import voicelight.cli
import voicelight_agents.cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROGRAMS = {"voicelight": voicelight.cli.app, "voicelight-agent": voicelight_agents.cli.app}
UNUSED = {"api_key": "unused", "base_url": "http://127.0.0.1:9"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name)


def readers_objects(framework):
    """What a snippet takes the reader to have already."""
    if framework == "livekit":
        return {name.lower(): getattr(livekit_openai, name)(**UNUSED) for name in ("STT", "LLM", "TTS")}
    return {
        "context": LLMContext(),
        "transport": SmallWebRTCTransport(SmallWebRTCConnection(), TransportParams()),
        "stt": OpenAISTTService(**UNUSED),
        "llm": OpenAILLMService(**UNUSED),
        "tts": OpenAITTSService(**UNUSED),
    }


@pages_with("python")
async def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks(page, "python"):
        livekit = "pipecat" not in block and ("livekit" in page.name or "livekit" in block)
        names |= readers_objects("livekit" if livekit else "pipecat")
        result = eval(compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.isawaitable(result):
            await result


@pages_with("(?:sh|bash|console)")
def test_commands_and_their_options_exist(page):
    lines = "".join(blocks(page, "(?:sh|bash|console)")).replace("\\\n", " ")
    for program, rest in re.findall(
        r"(?:^|[ /])(voicelight(?:-agent)?) (.*)", re.sub(r" #.*", "", lines), re.M
    ):
        command, words = typer.main.get_command(PROGRAMS[program]), shlex.split(rest)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        used = {word.split("=")[0] for word in words if word.startswith("--")}
        assert command.context_settings.get("ignore_unknown_options") or used <= known, rest


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
