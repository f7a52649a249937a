"""Measurements of VoiceLight, side by side with the stock frameworks."""
