"""Installed as `livekit.plugins.voicelight`, the only place where LiveKit's `download-files` looks."""

from livekit_voicelight import *  # noqa: F403
