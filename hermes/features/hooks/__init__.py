"""Hooks: the wiring, and the events for messages and sessions."""
