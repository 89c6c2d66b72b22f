"""A turn's events and the guard's questions, as an editor's updates and requests. No I/O."""

import json
import re
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, assert_never

from acp import schema

from adapters.acp.decode import fenced
from adapters.terminal.client import Arrival
from agent.events import Drafted, Event, Planned, Step, ToolFinished, ToolStarted, Waiting
from agent.messages import ToolCall, ToolResult
from profiles.base.text import valid_unicode

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
)

MAX_TITLE = 200
_KINDS: dict[str, schema.ToolKind] = {
    "read_file": "read",
    "skill_view": "read",
    "write_file": "edit",
    "patch": "edit",
    "search_files": "search",
    "session_search": "search",
    "find_tools": "search",
    "terminal": "execute",
    "web_extract": "fetch",
    "web_search": "fetch",
    "todo": "think",
}
_STATUSES: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "pending": "pending",
    "in_progress": "in_progress",
    "completed": "completed",
}


class UpdateEncoder:
    """A translator of one session's events into an editor's updates.

    An editor can only add to a message, so each draft is sent as what it adds to the last.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Each with the model's id, which a later reply or a delegate may use again.
        self.running: list[tuple[str, schema.ToolCallStart]] = []
        self._draft = ""
        self._in_text = False

    def encode(self, event: Event) -> list[Update]:
        match event:
            case Drafted(text):
                return self._drafted(text.lstrip())
            case ToolStarted(call):
                return [self._started(call)]
            case ToolFinished(result):
                return self._finished(result)
            case Planned(steps):
                return [_plan(steps)]
            case Waiting():
                return []
            case _:
                assert_never(event)

    def user_message(self, text: str) -> list[Update]:
        return [*self.end_turn(), schema.UserMessageChunk(content=_text(text))]

    def notice(self, text: str) -> list[Update]:
        """Text that is no part of the reply, though it may come in the middle of one."""
        before, self._in_text = self._gap(), False
        return [schema.AgentMessageChunk(content=_text(f"{before}{text}\n\n"))]

    def end_turn(self) -> list[Update]:
        cut_off, self.running, self._draft, self._in_text = self.running, [], "", False
        return [
            schema.ToolCallProgress(tool_call_id=call.tool_call_id, status="failed")
            for _, call in cut_off
        ]

    def _gap(self) -> str:
        return "\n\n" if self._in_text else ""

    def _drafted(self, text: str) -> list[Update]:
        if self._draft.startswith(text):
            return []
        # Otherwise the reply has begun again, as it does when the model is retried.
        goes_on = text.startswith(self._draft)
        new = text[len(self._draft) :] if goes_on else self._gap() + text
        self._draft, self._in_text = text, True
        return [schema.AgentMessageChunk(content=_text(new))]

    def _started(self, call: ToolCall) -> Update:
        self._draft, self._in_text = "", False
        if known := self._find(call.id, call.name):  # it has been approved
            return schema.ToolCallProgress(tool_call_id=known.tool_call_id, status="in_progress")
        self.running.append((call.id, start := self._describe(call)))
        return start

    def _finished(self, result: ToolResult) -> list[Update]:
        if (start := self._find(result.call_id, result.name) or self._find(result.call_id)) is None:
            return []
        self.running.remove((result.call_id, start))
        output = [text_content(fenced(result.text))]
        return [
            schema.ToolCallProgress(
                tool_call_id=start.tool_call_id,
                status="failed" if result.failed else "completed",
                content=start.content if start.content and not result.failed else [*output],
            )
        ]

    def _find(self, call_id: str, name: str = "") -> schema.ToolCallStart | None:
        found = (call for key, call in self.running if key == call_id and name in ("", call.name))
        return next(found, None)

    def _describe(self, call: ToolCall) -> schema.ToolCallStart:
        values = _values(call)
        texts = {key: value for key, value in values.items() if isinstance(value, str)}
        subject = texts.get("pattern") or texts.get("path") or next(iter(texts.values()), "")
        title = subject if call.name == "terminal" else f"{call.name} {subject}"
        start = schema.ToolCallStart(
            tool_call_id=uuid.uuid4().hex,
            title=" ".join(title.split())[:MAX_TITLE] or call.name,
            name=call.name,
            kind=_KINDS.get(call.name, "other"),
            status="in_progress",
            raw_input=values,
        )
        if start.kind in ("read", "edit") and not texts.get("path", "~").startswith("~"):
            path = str(self.folder / texts["path"])
            start.locations = [schema.ToolCallLocation(path=path)]
            if call.name == "patch":
                old, new = texts.get("old_string", ""), texts.get("new_string", "")
                diff = schema.FileEditToolCallContent(path=path, old_text=old, new_text=new)
                start.content = [diff]
        return start


def text_content(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=_text(text))


def _text(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(text=valid_unicode(text))


def _values(call: ToolCall) -> dict[str, Any]:
    try:
        values = json.loads(call.arguments)
    except ValueError:
        return {}
    return values if isinstance(values, dict) else {}


def _plan(steps: tuple[Step, ...]) -> Update:
    entries = [
        schema.PlanEntry(content=step.text, priority="medium", status=_STATUSES[step.status])
        for step in steps
        if step.status in _STATUSES  # the protocol has no word for a cancelled one
    ]
    return schema.AgentPlanUpdate(entries=entries)


def is_question(arrival: Arrival) -> bool:
    return {button.command.partition(" ")[0] for button in arrival.buttons} == {"/approve", "/deny"}


def subject_of(question: Arrival, running: Sequence[schema.ToolCallStart]) -> schema.ToolCallUpdate:
    """The call that it asks about. If that is unclear, the question stands alone."""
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
