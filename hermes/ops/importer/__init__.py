"""Bringing over a home of hermes-agent's, which is only ever read."""
