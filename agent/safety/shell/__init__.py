"""Reading shell text without running it: which programs it starts, and what they would do."""
