"""Speech recognisers that run in this process."""
