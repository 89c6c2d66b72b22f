"""Telling a fact that the person has just stated from one that a page may have dictated."""

import re

from agent.messages import UserMessage
from agent.turn import Turn

# What a model adds when it turns "I swim" into a note.
_FILLER = frozenset(
    {"a", "an", "the", "user", "s", "is", "are", "has", "have", "and", "of", "to", "in", "on", "at"}
    | {"their", "his", "her", "they", "name", "named", "likes", "prefers", "lives"}
)
_PLAIN = re.compile(r"[\s.,;:!'’()-]*")
_ADDRESS = re.compile(r"[^\W\d]\.\w|\d\.\d+\.\d|://")
_MIN_STEM = 3


def said_in(turn: Turn) -> str:
    own = (m for m in turn.messages if isinstance(m, UserMessage) and not m.untrusted)
    return " ".join(message.text for message in own if message.at is not None)


def restates(fact: str, said: str) -> bool:
    """Whether it has no word that was not said, and no address: they may have named a bad one."""
    fact, said = fact.casefold(), said.casefold()
    known = _FILLER.union(re.findall(r"\w+", said))
    stems = (re.sub("(e?s|ed|ing)$", "", w) for w in re.findall(r"\w+", fact) if w not in known)
    signs = "".join(sign for sign in re.findall(r"\W", fact) if sign not in said)
    return (
        all(stem in known or (len(stem) >= _MIN_STEM and stem in said) for stem in stems)
        and bool(_PLAIN.fullmatch(signs))
        and not _ADDRESS.search(fact)
    )
