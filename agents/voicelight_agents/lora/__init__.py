"""The LoRA that teaches the default model to use the agents' tools out loud."""

from pathlib import Path

FOLDER = Path(__file__).parent
