"""Trusted quotations: those of what the bot said while it had no untrusted text in view."""

import re

from agent.history.store import trusted_words
from profiles.people.identity import Identity
from profiles.store.database import Queries

_RECENT_MESSAGES = 200
_MIN_EXCERPT = 20  # anyone might have said something shorter


async def recent_trusted_texts(db: Queries, who: Identity) -> list[str]:
    """The bot's latest trusted messages in this chat, in the form that `is_among` takes."""
    rows = await trusted_words(db, who.profile, who.address, _RECENT_MESSAGES)
    # A note's first line names its sender, and was not sent.
    return [
        _normalized(r["text"].partition("\n")[2] if r["role"] == "user" else r["text"])
        for r in rows
    ]


def is_among(quoted: str, texts: list[str]) -> bool:
    """Judged by the text alone, since a forward can claim any author."""
    excerpt = _normalized(quoted)
    if len(excerpt) < _MIN_EXCERPT:
        return bool(excerpt) and excerpt in texts
    return any(excerpt in each for each in texts)


def _normalized(text: str) -> str:
    """Platforms give a message back without its markup."""
    return re.sub(r"[\W_]", "", text)
