"""Recognising a quotation of what the bot said with no untrusted text in view."""

import re

from agent.history.store import trusted_words
from profiles.people.identity import Identity
from profiles.store.database import Queries

_RECENT_MESSAGES = 200
_MIN_EXCERPT = 20  # anyone might have said something shorter


async def own_words(db: Queries, who: Identity) -> list[str]:
    """The bot's latest trusted messages in this chat, in the form that `is_among` takes."""
    rows = await trusted_words(db, who.profile, who.address, _RECENT_MESSAGES)
    # A note's first line names its sender, and was not sent.
    return [
        _letters(r["text"].partition("\n")[2] if r["role"] == "user" else r["text"]) for r in rows
    ]


def is_among(quoted: str, words: list[str]) -> bool:
    """By the text alone, since a forward can claim any author."""
    letters = _letters(quoted)
    if len(letters) < _MIN_EXCERPT:
        return bool(letters) and letters in words
    return any(letters in each for each in words)


def _letters(text: str) -> str:
    """Platforms give a message back without its markup."""
    return re.sub(r"[\W_]", "", text)
