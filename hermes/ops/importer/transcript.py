"""hermes-agent's rows of messages, as turns that any provider accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from agent.messages import AssistantMessage, Message, ToolCall, ToolResult, UserMessage
from agent.providers.replies import clean
from hermes.ops.importer.source import as_dict, as_list, as_text
from hermes.ops.importer.state import Record, parse_json

_PARTS = "\0json:"
_LATEST = 2.0**33  # a time beyond it cannot be meant
# Any other tool may have returned a stranger's text.
_TRUSTED_TOOLS = ("todo", "memory", "cronjob", "clarify", "skills_list", "write_file")


@dataclass
class Exchange:
    """One turn: a user's message, and all that answered it."""

    at: float
    messages: list[Message] = field(default_factory=list)


def exchanges(rows: Sequence[Record], now: float, *, tools: bool, author: str) -> list[Exchange]:
    found: list[Exchange] = []
    for index, row in enumerate(rows):
        at, text = row.get("timestamp"), _text(row)
        at = at if isinstance(at, int | float) and 0 <= at < _LATEST else now
        messages: list[Message] = []
        if row.get("role") == "user":
            messages = [UserMessage(text, at, author, untrusted=bool(row.get("observed")))]
        elif row.get("role") == "assistant":
            pairs = list(_answered_calls(rows, index)) if tools else []
            if text.strip() or pairs:
                messages = [AssistantMessage(text, tuple(call for call, _ in pairs))]
                messages += [result for _, result in pairs]
        if messages:
            if row["role"] == "user" or not found:
                found.append(Exchange(at))
            found[-1].messages += messages
    return found


def has_attachment(row: Record) -> bool:
    return as_text(row.get("content")).startswith(_PARTS)


def _answered_calls(rows: Sequence[Record], index: int) -> Iterator[tuple[ToolCall, ToolResult]]:
    """A call without its result, as a crash leaves, would make every later request invalid."""
    results, following = {}, index + 1
    while following < len(rows) and rows[following].get("role") == "tool":
        results[as_text(rows[following].get("tool_call_id"))] = _text(rows[following])
        following += 1
    for call in map(as_dict, as_list(parse_json(rows[index].get("tool_calls")))):
        function, call_id = as_dict(call.get("function")), as_text(call.get("id"))
        if (name := clean(as_text(function.get("name")))) and call_id in results:
            arguments, untrusted = as_text(function.get("arguments")), name not in _TRUSTED_TOOLS
            yield (
                ToolCall(call_id, name, clean(arguments)),
                ToolResult(call_id, name, results.pop(call_id), untrusted=untrusted),
            )


def _text(row: Record) -> str:
    text = as_text(row.get("content"))
    if has_attachment(row):
        parts = map(as_dict, as_list(parse_json(text.removeprefix(_PARTS))))
        text = "\n".join(as_text(part.get("text")) or "[an attachment]" for part in parts)
    return str(clean(text))
