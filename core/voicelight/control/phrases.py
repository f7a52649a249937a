"""What VoiceLight itself says, and how an agent says goodbye. The words are in `phrases.toml`."""

import re
import tomllib
from importlib.resources import files
from typing import NamedTuple

from voicelight.control import words


class Phrases(NamedTuple):
    bridges: list[str]
    trouble: str
    repeat: str
    farewells: list[str]


_TABLES = tomllib.loads(files(__package__).joinpath("phrases.toml").read_text("utf-8"))
PHRASES = {language: Phrases(**table) for language, table in _TABLES.items()}
_FAREWELLS = [words.tokens(farewell) for phrases in PHRASES.values() for farewell in phrases.farewells]


def code(language: str) -> str | None:
    """The language of a tag such as "es-MX". None for "multi", "auto" and their like."""
    primary = re.split("[-_]", language.lower())[0]
    return primary if len(primary) in (2, 3) else None


def ends_in_farewell(text: str) -> bool:
    said = words.tokens(text)
    return any(said[-len(farewell) :] == farewell for farewell in _FAREWELLS)
