"""A chat model that runs elsewhere."""

from dataclasses import dataclass, field
from urllib.parse import urlsplit

from voicelight.speech.key import llm_api_key


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A model behind an OpenAI-compatible API."""

    url: str
    model: str
    # Clients refuse an empty key.
    api_key: str = field(default_factory=lambda: llm_api_key() or "none", repr=False)

    def __post_init__(self) -> None:
        if urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError(f"the LLM's address must start with http:// or https://, not {self.url!r}")
