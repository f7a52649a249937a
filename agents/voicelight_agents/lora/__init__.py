"""The LoRA that teaches the default model to use the agents' tools out loud."""

from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FOLDER = Path(__file__).parent
