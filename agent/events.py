"""The events that a turn emits while it runs."""

from dataclasses import dataclass

from agent.messages import ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class Drafted:
    text: str  # the reply so far; tool calls may yet follow it


@dataclass(frozen=True, slots=True)
class ToolStarted:
    call: ToolCall


@dataclass(frozen=True, slots=True)
class ToolFinished:
    result: ToolResult


@dataclass(frozen=True, slots=True)
class Step:
    text: str
    status: str  # pending, in_progress, completed or cancelled


@dataclass(frozen=True, slots=True)
class Planned:
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Waiting:
    """Nothing will happen until a person answers."""


Event = Drafted | ToolStarted | ToolFinished | Planned | Waiting
