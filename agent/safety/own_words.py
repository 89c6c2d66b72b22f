"""What the asker typed, as against what a quotation, a file or the model says."""

import re

from agent.messages import UserMessage
from agent.turn import Turn


def requests(turn: Turn) -> list[UserMessage]:
    """The asker's messages in this turn."""
    return [each for each in turn.messages if isinstance(each, UserMessage) and each.at is not None]


def typed(message: UserMessage) -> str:
    """Without the files and quotations, which follow as paragraphs that open with a bracket."""
    return f"\n\n{message.text}".partition("\n\n[")[0]


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def words_typed(turn: Turn) -> set[str]:
    return words(" ".join(map(typed, requests(turn))))
