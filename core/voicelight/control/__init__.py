"""The hybrid controller: no I/O, no clock, no model."""
