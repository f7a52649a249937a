"""Whether a pause ends the turn: the sources' answers, fused into one probability."""
