"""A call, drawn. The demo page and `voicelight timeline` share `timeline.js` and `timeline.css`."""

from voicelight.observe.timeline.page import ASSETS, render

__all__ = ["ASSETS", "render"]
