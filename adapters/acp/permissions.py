"""The guard's questions, as an editor's permission requests."""

import re
import uuid
from collections.abc import Sequence

from acp import schema

from adapters.acp.narrator import text_content
from adapters.terminal.client import Arrival


def is_question(arrival: Arrival) -> bool:
    return {button.command.partition(" ")[0] for button in arrival.buttons} == {"/approve", "/deny"}


def subject_of(question: Arrival, running: Sequence[schema.ToolCallStart]) -> schema.ToolCallUpdate:
    """The call that it asks about. If that is in doubt, the question stands alone."""
    heading = question.text.partition("\n")[0]
    content = text_content(question.text.rpartition("\n\n")[0])  # less how to type the answer
    tool = re.search(r"^`{3,}\n(.*)", question.text, re.MULTILINE)  # the exact call begins so
    match [call for call in running if tool and call.name == tool[1]]:
        case [call]:
            call_id, kind = call.tool_call_id, call.kind
        case _:
            call_id, kind = uuid.uuid4().hex, "other"
    return schema.ToolCallUpdate(
        tool_call_id=call_id, title=heading, kind=kind, status="pending", content=[content]
    )


def options_of(question: Arrival) -> list[schema.PermissionOption]:
    """An option's id is the command that gives that answer. The last one denies."""
    return [
        schema.PermissionOption(option_id=each.command, name=each.label, kind=_kind(each.command))
        for each in question.buttons
    ]


def _kind(command: str) -> schema.PermissionOptionKind:
    if command.startswith("/deny"):
        return "reject_once"
    return "allow_once" if command.endswith(" once") else "allow_always"
