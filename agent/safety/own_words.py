"""What the asker typed, as against what a quotation, a file or the model says."""

import re

from agent.messages import ATTACHMENT_NOTE, UserMessage
from agent.turn import Turn


def typed(message: UserMessage) -> str:
    """Without the files and quotations that follow."""
    return f"\n\n{message.text}".partition(ATTACHMENT_NOTE)[0]


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def words_typed(turn: Turn) -> set[str]:
    return words(" ".join(map(typed, turn.requests)))
