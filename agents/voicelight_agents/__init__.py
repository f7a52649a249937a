"""Ready-to-run agents, their tools and the browser demo."""

# First, because it turns ONNX Runtime's telemetry off, which works only before that is loaded.
import voicelight  # noqa: F401
