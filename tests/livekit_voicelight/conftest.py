import os

# Worker processes would otherwise load LiveKit's own turn model.
os.environ["LIVEKIT_AGENTS_PRELOAD_LOCAL_INFERENCE"] = "0"
