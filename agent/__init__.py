"""The agent: its loop, models, tools and context."""
