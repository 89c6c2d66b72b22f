"""Static analysis of shell text: which programs it starts, and what they would do."""
