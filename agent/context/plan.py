"""The plan: the latest result of `todo`, which is journaled, stored and undone like any result."""

import re
from collections.abc import Mapping, Sequence

from agent.events import Step
from agent.messages import Message, ToolResult

TODO = "todo"
EMPTY = "The plan is empty."

Plan = Mapping[str, Step]  # by id

_LINE = re.compile(r"^\[(\w+)\] (\S+): (.*)$", re.MULTILINE)


def write_plan(plan: Plan) -> str:
    return "\n".join(f"[{step.status}] {key}: {step.text}" for key, step in plan.items()) or EMPTY


def read_plan(text: str) -> Plan:
    return {key: Step(content, status) for status, key, content in _LINE.findall(text)}


def is_plan(message: Message) -> bool:
    return isinstance(message, ToolResult) and message.name == TODO and not message.failed


def latest_plan(messages: Sequence[Message], default: str = "") -> str:
    return next((message.text for message in reversed(messages) if is_plan(message)), default)
