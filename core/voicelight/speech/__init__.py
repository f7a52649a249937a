"""Speech recognisers and a chat model that run in this process."""
