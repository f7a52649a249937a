"""What an agent thinks and speaks with. Nothing here imports a framework."""
