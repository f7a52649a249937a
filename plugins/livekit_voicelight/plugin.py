"""What a LiveKit worker expects of a plugin: registration, a download step and prewarming."""

import threading
from importlib.metadata import version

from livekit.agents import JobProcess, Plugin

from voicelight.conversation import download_models, open_models


class VoiceLightPlugin(Plugin):
    def __init__(self) -> None:
        super().__init__("voicelight", version("voicelight"), "livekit_voicelight")

    def download_files(self) -> None:
        download_models()


def register() -> None:
    # LiveKit refuses this on any other thread, where it would be too late to matter.
    if threading.current_thread() is threading.main_thread():
        Plugin.register_plugin(VoiceLightPlugin())


def prewarm(process: JobProcess) -> None:
    """For `AgentServer(setup_fnc=...)`: opens the models after the fork, and before the call."""
    open_models()
