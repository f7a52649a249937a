"""Seeing a call: its records, their log, metrics and timeline."""
