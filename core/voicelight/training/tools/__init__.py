"""Spoken tool use: a corpus of dialogues, a LoRA trained on it, and its evaluation."""
