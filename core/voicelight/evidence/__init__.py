"""What the audio and the words say about the caller."""
