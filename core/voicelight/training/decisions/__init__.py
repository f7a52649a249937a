"""Measuring deciders, and training the connectors that let them hear."""
