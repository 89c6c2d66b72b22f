"""Summaries of messages, written by a model in pieces that fit its own window."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from agent.context.prompt import template
from agent.context.pruning import describe
from agent.context.tokens import head, tokens, without_middle
from agent.messages import AssistantMessage, Message, UserMessage
from agent.model import Failure, Model, ModelError, Request

RESULT_TOKENS = 150
MAX_FACTS = 5  # from one piece
SMALLEST_PIECE = 200

_FACTS = re.compile(r"^[#* ]*FACTS\b[:* ]*(?:none\.?)?$", re.MULTILINE | re.IGNORECASE)
_FACT = re.compile(r"^\s*[-*•] +(?!\W*none\W*$)(\S.*)$", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class Summary:
    text: str
    facts: tuple[str, ...] = ()


async def summarise(
    model: Model, window: int, so_far: str, messages: Iterable[Message], limit: int
) -> Summary:
    """A summary of at most `limit` tokens that replaces `so_far`. Raises ModelError."""
    limit = min(limit, window // 5)
    system = template("summarise").format(words=limit * 2 // 5)
    record, summary = "\n".join(_lines(messages)), Summary(so_far)
    room = window * 4 // 5 - tokens(system) - 2 * limit
    if tokens(so_far) > limit:  # written for a larger window
        record, summary = f"Earlier: {so_far}\n{record}", Summary("")
    while record:
        piece = head(record, max(room, SMALLEST_PIECE))
        text = f"Summary so far:\n{summary.text or '(none)'}\n\nRecord:\n{piece}"
        try:
            reply = await model.complete(Request(system=system, messages=[UserMessage(text)]))
        except ModelError as error:
            room = tokens(piece) // 2
            if error.kind is not Failure.OVERFLOW or room < SMALLEST_PIECE:
                raise
            continue
        written, *rest = _FACTS.split(reply.message.text, maxsplit=1)
        if not written.strip():
            raise ModelError(Failure.EMPTY, "The model wrote an empty summary.")
        facts = (fact.strip() for fact in _FACT.findall("".join(rest))[:MAX_FACTS])
        kept = tuple(dict.fromkeys((*summary.facts, *facts)))
        summary = Summary(without_middle(written.strip(), limit), kept)
        record = record[len(piece) :]
    return summary


def _lines(messages: Iterable[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, UserMessage):
            who = "Note" if message.at is None else "Person"
            image = " (with an image)" if message.images else ""
            yield f"{who}: {_indented(message.text)}{image}"
        elif isinstance(message, AssistantMessage):
            if message.text:
                yield f"Assistant: {_indented(message.text)}"
            yield from (f"Assistant called {describe(call)}" for call in message.calls)
        else:
            text = without_middle(message.text, RESULT_TOKENS)
            yield f"Output of {message.name}: {_indented(text)}"


def _indented(text: str) -> str:
    """The text with its later lines indented, so that none can pass for another speaker's."""
    return "\n  ".join(text.splitlines())
