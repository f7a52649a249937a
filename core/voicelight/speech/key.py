"""The key of an LLM that runs elsewhere."""

import os


def llm_api_key() -> str | None:
    # Not OPENAI_API_KEY, which would then be sent to whatever address the user gave.
    return os.environ.get("VOICELIGHT_LLM_API_KEY")
