"""When the caller is heard, and when the sound is only the agent's echo."""
