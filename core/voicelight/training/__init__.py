"""Corpora, trainers and evaluations. Nothing here runs in a call."""
