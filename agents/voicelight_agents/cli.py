"""The `voicelight-agent` command. Frameworks and models are imported late, so that --help is quick."""

import asyncio
import json
import os
import socket
import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.console import Console
from rich.progress import Progress

from voicelight import Config, audio
from voicelight.cli import run
from voicelight.control.events import Preset
from voicelight_agents.lora import MODEL as LLM

if TYPE_CHECKING:
    from voicelight_agents.agent import Agent

app = typer.Typer(help="A voice agent that needs no key.", no_args_is_help=True, add_completion=False)
stderr = Console(stderr=True)

STT = "openai/whisper-tiny"
VOICE = "en_US-ljspeech-medium"


def _option(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="The agent")


SttOption = Annotated[str, _option("A Whisper model: hub name or folder.")]
LlmOption = Annotated[str, _option("A chat model: hub name or folder, or its name at --llm-url.")]
UrlOption = Annotated[str | None, _option("An OpenAI-compatible API. Its key: VOICELIGHT_LLM_API_KEY.")]
LoraOption = Annotated[Path | None, _option("A tool LoRA for --llm. The default model has its own.")]
VoiceOption = Annotated[str, _option("A Piper voice: name or .onnx file.")]
SearchOption = Annotated[str | None, _option("A SearXNG address, which turns web search on.")]
PresetOption = Annotated[Preset, _option("How long to wait in a pause.")]
LogOption = Annotated[Path | None, _option("A new file for the event log, or a folder for one per call.")]


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1.")] = 7860,
    stt: SttOption = STT,
    llm: LlmOption = LLM,
    llm_url: UrlOption = None,
    lora: LoraOption = None,
    voice: VoiceOption = VOICE,
    searxng: SearchOption = None,
    preset: PresetOption = "balanced",
    event_log: LogOption = None,
) -> None:
    """Talk to the agent in a browser."""
    _check_log_folder(event_log)
    with socket.create_server(("127.0.0.1", port)) as listener:
        agent = _load(stt, llm, llm_url, lora, voice, searxng, Config(preset=preset, event_log=event_log))
        import uvicorn

        from voicelight_agents.demo.server import create_app

        server = uvicorn.Server(uvicorn.Config(create_app(agent), log_level="warning"))
        print(f"Open http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        server.run([listener])


@app.command()
def call(
    files: Annotated[list[Path], typer.Argument(help="The caller's turns, in any common audio format.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The WAV to write. By default a new call.wav.")
    ] = None,
    barge_in: Annotated[
        float | None, typer.Option(min=0, help="Start each later file this many seconds into the reply.")
    ] = None,
    stock: Annotated[bool, typer.Option("--stock", help="Use stock Pipecat turn-taking.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the history as JSON.")] = False,
    stt: SttOption = STT,
    llm: LlmOption = LLM,
    llm_url: UrlOption = None,
    lora: LoraOption = None,
    voice: VoiceOption = VOICE,
    searxng: SearchOption = None,
    preset: PresetOption = "balanced",
    event_log: LogOption = None,
) -> None:
    """Call the agent with recordings, in real time. Writes a stereo WAV and prints the history."""
    if stock and event_log:
        raise ValueError("--event-log records VoiceLight's decisions, so it cannot go with --stock")
    output = output or _unused_name()
    turns = [audio.read(file) for file in files]
    if any(output.exists() and output.samefile(file) for file in files):
        raise ValueError(f"{output} is one of the recordings; choose another --output")
    if output.is_dir() or not os.access(output.parent, os.W_OK):
        raise ValueError(f"{output} cannot be written")
    if event_log and event_log.is_file():
        raise ValueError(f"{event_log} already exists")
    agent = _load(stt, llm, llm_url, lora, voice, searxng, Config(preset=preset, event_log=event_log))
    from voicelight_agents.recorded import hold_call

    with Progress(console=stderr, transient=True) as progress:
        task = progress.add_task("Calling", total=len(turns))
        outcome = asyncio.run(
            hold_call(agent, turns, stock=stock, barge_in_s=barge_in, on_turn=lambda: progress.advance(task))
        )
    outcome.write_wav(output)
    if as_json:
        print(json.dumps({"output": str(output), "history": outcome.history}))
    else:
        print(*map(_line, outcome.history), sep="\n")
        stderr.print(f"Wrote {output}: the caller on the left, the agent on the right.", markup=False)
    if outcome.errors:
        raise OSError(f"the call failed: {outcome.errors[0]}")


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def livekit(
    context: typer.Context,
    mode: Annotated[
        Literal["console", "dev", "start"], typer.Argument(help="Talk in the terminal, or serve rooms.")
    ],
    stt: SttOption = STT,
    llm: LlmOption = LLM,
    llm_url: UrlOption = None,
    lora: LoraOption = None,
    voice: VoiceOption = VOICE,
    searxng: SearchOption = None,
    preset: PresetOption = "balanced",
    event_log: LogOption = None,
) -> None:
    """Run the agent as a LiveKit worker. Other options go to LiveKit's command of that name."""
    _check_log_folder(event_log)
    has_server = os.environ.get("LIVEKIT_URL") or any(option.startswith("--url") for option in context.args)
    if mode != "console" and not has_server:
        raise ValueError("set LIVEKIT_URL, LIVEKIT_API_KEY and LIVEKIT_API_SECRET to those of your server")
    agent = _load(stt, llm, llm_url, lora, voice, searxng, Config(preset=preset, event_log=event_log))
    from voicelight_agents import worker

    worker.run(agent, [mode, *context.args])


def _check_log_folder(event_log: Path | None) -> None:
    if event_log and not event_log.is_dir():
        raise ValueError(f"--event-log needs a folder here, for one log per call, and {event_log} is not one")


def _unused_name() -> Path:
    names = (Path("call.wav" if number == 1 else f"call-{number}.wav") for number in count(1))
    return next(name for name in names if not name.exists())


def _line(message: dict[str, Any]) -> str:
    speaker = {"user": "caller", "assistant": "agent"}.get(message["role"], message["role"])
    calls = [f"{c['function']['name']}({c['function']['arguments']})" for c in message.get("tool_calls", ())]
    return f"{speaker:>6}: {' '.join(filter(None, [message.get('content'), *calls]))}"


def _load(
    stt: str,
    llm: str,
    llm_url: str | None,
    lora: Path | None,
    voice: str,
    searxng: str | None,
    config: Config,
) -> "Agent":
    if searxng and not (llm_url or lora or llm == LLM):
        raise ValueError(f"--searxng needs --lora or --llm-url: {llm} has not been taught to call tools")
    if lora and llm_url:
        raise ValueError("--lora is for a local model, so it cannot go with --llm-url")
    if llm_url and llm == LLM:
        raise ValueError("--llm-url needs --llm, the model's name at that address")
    with stderr.status("Loading the models. The first run downloads and converts them, about 1 GB."):
        from loguru import logger

        # Pipecat logs at debug level by default, and that includes what the caller says.
        logger.remove()
        level = os.environ.get("LOGURU_LEVEL", "WARNING")
        # Its WebRTC transport warns of every call that has no video, and of every hang-up.
        levels: dict[str | None, str | int | bool] = {"pipecat.transports.smallwebrtc": "ERROR"}
        logger.add(lambda line: print(line, end="", file=sys.stderr), level=level, filter=levels)

        import pipecat_voicelight
        from voicelight_agents.agent import Agent

        asyncio.run(pipecat_voicelight.load())
        return Agent.load(
            stt=stt, llm=llm, llm_url=llm_url, lora=lora, voice=voice, searxng=searxng, config=config
        )


def main() -> None:
    run(app)
