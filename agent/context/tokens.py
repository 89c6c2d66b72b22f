"""Token estimates that need no tokenizer, and err on the high side."""

import string
from collections.abc import Iterable

from agent.messages import AssistantMessage, Message, UserMessage
from agent.model import ToolSchema

IMAGE_TOKENS = 1600
FRAMING_TOKENS = 8  # around each message, call and tool

_WORDS = (string.ascii_letters + " ").encode()
_ASCII = bytes(range(128))


def tokens(text: str) -> int:
    """Letters are cheap. Digits, punctuation and other scripts cost up to a token or two each."""
    data = text.encode(errors="replace")
    rest = data.translate(None, _WORDS)
    non_ascii = len(rest.translate(None, _ASCII))
    return int((len(data) - len(rest)) / 4 + (len(rest) - non_ascii) * 0.7 + non_ascii * 0.45) + 1


def tokens_in(messages: Iterable[Message]) -> int:
    total = 0
    for message in messages:
        total += FRAMING_TOKENS + tokens(message.text)
        if isinstance(message, UserMessage):
            total += IMAGE_TOKENS * len(message.images)
        elif isinstance(message, AssistantMessage):
            total += sum(3 * FRAMING_TOKENS + tokens(call.arguments) for call in message.calls)
            total += len(str(message.reasoning.data)) // 4 if message.reasoning else 0
    return total


def tokens_of_tools(tools: Iterable[ToolSchema]) -> int:
    # A schema's punctuation comes in runs that are one token each, so its length says more.
    return sum(2 * FRAMING_TOKENS + int(tool.length / 3.6) for tool in tools)


def head(text: str, limit: int) -> str:
    """About as much of the text's start as fits in `limit` tokens."""
    text = text[: max(limit, 0) * 4]
    while text and (size := tokens(text)) > limit:
        text = text[: len(text) * limit // size]
    return text


def without_middle(text: str, limit: int) -> str:
    if tokens(text) <= limit:
        return text
    start, end = head(text, limit * 2 // 3 - 20), head(text[::-1], limit // 3 - 20)[::-1]
    missing = len(text) - len(start) - len(end)
    return f"{start}\n[{missing:,} characters are left out here, for lack of room.]\n{end}"
