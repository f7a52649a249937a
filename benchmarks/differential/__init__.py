"""The differential test: the same generated calls through stock and VoiceLight, judged from outside.

`generate` makes a `script` from a seed, `play` turns it into an `observation`, and `oracle` counts the
faults in that. `python -m benchmarks.differential --help` says how to run it.
"""
