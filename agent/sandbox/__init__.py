"""The sandbox, in which a profile's shell commands can reach only what is that profile's."""

from agent.sandbox.sandbox import Finished, Kind, Sandbox, check_passable

__all__ = ["Finished", "Kind", "Sandbox", "check_passable"]
