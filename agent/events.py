"""What a turn reports while it runs."""

from dataclasses import dataclass

from agent.messages import ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class Drafted:
    text: str  # all of the current reply so far; it may yet turn out to be a mere remark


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
