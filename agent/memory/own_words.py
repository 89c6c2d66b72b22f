"""The check that a fact comes from the person's own words, and not from a page."""

import re

from agent.turn import Turn

# What a model adds when it turns "I swim" into a note.
_FILLER = frozenset(
    {"a", "an", "the", "user", "s", "is", "are", "has", "have", "and", "of", "to", "in", "on", "at"}
    | {"their", "his", "her", "they", "name", "named", "likes", "prefers", "lives"}
)
_PLAIN = re.compile(r"[\s.,;:!'’()-]*")
_ADDRESS = re.compile(r"[^\W\d]\.\w|\d\.\d+\.\d|://")
_MIN_STEM = 3


def user_text_in(turn: Turn) -> str:
    return " ".join(message.text for message in turn.requests if not message.untrusted)


def restates(fact: str, user_text: str) -> bool:
    """Whether the fact uses only the person's words, and has no address, which may be a bad one."""
    fact, user_text = fact.casefold(), user_text.casefold()
    known = _FILLER.union(re.findall(r"\w+", user_text))
    stems = (re.sub("(e?s|ed|ing)$", "", w) for w in re.findall(r"\w+", fact) if w not in known)
    symbols = "".join(symbol for symbol in re.findall(r"\W", fact) if symbol not in user_text)
    return (
        all(stem in known or (len(stem) >= _MIN_STEM and stem in user_text) for stem in stems)
        and bool(_PLAIN.fullmatch(symbols))
        and not _ADDRESS.search(fact)
    )
