"""The call's side of `voicelight serve`."""
