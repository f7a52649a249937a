"""An event log as one self-contained HTML page."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

ASSETS = Path(__file__).parent / "static"
MAX_HOURS = 48
UNDRAWN = ("tick", "score", "speech_edge", "confirm", "audio_lagging", "murmur")

START = """
const timeline = new Timeline(document.querySelector("main"));
for (const record of JSON.parse(document.getElementById("records").textContent)) timeline.add(record);
timeline.end();
"""
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src '{style_hash}'; script-src '{script_hash}'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>VoiceLight timeline</title>
<style>{style}</style>
<header><h1>VoiceLight <span>timeline</span></h1></header>
<main></main>
<script type="application/json" id="records">{records}</script>
<script type="module">{script}</script>
</html>
"""


def render(records: Iterable[Mapping[str, Any]]) -> str:
    """The page for a call's records, in order, as `voicelight.observe.eventlog.record` gives them."""
    drawn = [record for record in records if record["type"] not in UNDRAWN]
    if not all(abs(record["t"]) <= MAX_HOURS * 3600 for record in drawn):
        raise ValueError(f"the log has a time beyond {MAX_HOURS} hours, which is more than a page can draw")
    style = (ASSETS / "timeline.css").read_text("utf-8")
    script = (ASSETS / "timeline.js").read_text("utf-8") + START
    # With no "<" in it, nothing that the caller said can close the element.
    data = json.dumps(drawn, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    return PAGE.format(
        style=style, style_hash=_hash(style), script=script, script_hash=_hash(script), records=data
    )


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
