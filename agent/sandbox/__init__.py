"""Runs a profile's shell commands where they can reach nothing but what is that profile's."""

from agent.sandbox.sandbox import Finished, Kind, Sandbox, check_passable

__all__ = ["Finished", "Kind", "Sandbox", "check_passable"]
