"""Measurements of VoiceLight, side by side with the stock frameworks."""

import voicelight  # noqa: F401  (before any framework, so that ONNX Runtime's telemetry is off)
