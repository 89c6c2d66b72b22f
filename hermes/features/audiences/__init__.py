"""Audiences: a group's profile serves only the people who could read that group."""
