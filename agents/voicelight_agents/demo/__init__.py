"""The agent in a browser, over WebRTC."""
