"""A profile's conversation history: sessions, messages and search."""
