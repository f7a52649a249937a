"""A chat model that runs elsewhere."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

API_KEY_VARIABLE = "VOICELIGHT_LLM_API_KEY"


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A model behind an OpenAI-compatible API."""

    url: str
    model: str
    # Not OPENAI_API_KEY, which would then be sent to whatever `url` is. Clients refuse an empty key.
    api_key: str = field(default_factory=lambda: os.environ.get(API_KEY_VARIABLE) or "none", repr=False)

    def __post_init__(self) -> None:
        if urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError(f"the LLM's address must start with http:// or https://, not {self.url!r}")
