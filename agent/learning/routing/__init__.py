"""Routing during a turn: the search for a request's procedure, and its execution."""
