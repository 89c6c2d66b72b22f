"""Long-term memory: its files, its part of the prompt, and its tool."""
