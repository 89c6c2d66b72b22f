"""Triggers: a template from an example, and matching a whole message with no model call.

A trigger is normalised text with `{slot}` in it, and `{{` and `}}` for braces.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from agent.learning.slots import MAX_VALUE, Slot, World, fold

MIN_FIXED_LETTERS = 2
MAX_REQUEST = 500
INDEXED = 12  # the first characters of a trigger, by which it is looked up
MAX_STEPS = 5000  # of one search; a message that needs more is a miss
_OPENING = re.compile(r"(?:(?:please|hey|hi|hello|(?:can|could|would) you),? |[¿¡])*")
_CLOSING = re.compile(
    r"(?!(?<=/)\.\.|(?<=/\.)\.)"  # the dots of "docs/.." are no full stops
    r"(?:,? (?:please|thanks|thank you)| ?[.?!。？！]){0,6}$"
)
_BRACES = re.compile(r"\{(\w+)\}|\{\{|\}\}")
_fold_character = functools.lru_cache(maxsize=4096)(fold)


@dataclass(frozen=True, slots=True)
class Span:
    slot: str  # letters, digits and underscores
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    spans: Sequence[Span] = ()


@dataclass(frozen=True)
class Signature:
    """The ways to ask for one thing."""

    name: str
    triggers: tuple[str, ...]
    slots: Mapping[str, Slot]


@dataclass(frozen=True)
class Match:
    name: str
    trigger: str
    values: Mapping[str, str]  # copied from the message; a date is in ISO form


def trigger_of(example: Example) -> str | None:
    """None if the spans overlap, repeat a slot, or leave too few fixed letters."""
    text, origins = normalise(example.text)
    trigger, fixed, done = "", "", 0
    for span in sorted(example.spans, key=lambda span: span.start):
        inside = [i for i, origin in enumerate(origins) if span.start <= origin < span.end]
        if not inside or inside[0] < done or f"{{{span.slot}}}" in trigger:
            return None
        if text[inside[0] : inside[-1] + 1] != fold(example.text[span.start : span.end]):
            return None  # part of the value was taken for courtesy or punctuation
        trigger += f"{escape(text[done : inside[0]])}{{{span.slot}}}"
        fixed, done = fixed + text[done : inside[0]], inside[-1] + 1
    enough = sum(map(str.isalpha, fixed + text[done:])) >= MIN_FIXED_LETTERS
    return trigger + escape(text[done:]) if enough else None


def bare(message: str) -> str:
    """The message as it was written, without its courtesies."""
    _, origins = normalise(message)
    return message[origins[0] : origins[-1] + 1] if origins else ""


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def split(trigger: str) -> tuple[list[str], list[str]]:
    """Its fixed stretches, and the names of the slots between them."""
    apart = _BRACES.sub(lambda found: "\n" if found[1] else found[0][0], trigger)  # it is one line
    return apart.split("\n"), [name for name in _BRACES.findall(trigger) if name]


class Matcher:
    def __init__(self, signatures: Iterable[Signature]) -> None:
        self._by_opening: dict[str, list[tuple[Signature, str, list[str], list[str]]]] = {}
        self._longest = 0
        for signature in signatures:
            for trigger in signature.triggers:
                fixed, names = split(trigger)
                alike = self._by_opening.setdefault(fixed[0][:INDEXED], [])
                alike.append((signature, trigger, fixed, names))
                self._longest = max(self._longest, len(trigger) + MAX_VALUE * len(names))

    def match(self, message: str, world: World) -> Match | None:
        """The one reading of the whole message. Two readings are as good as none."""
        readings = self.readings(message, world)
        return readings[0] if len(readings) == 1 else None

    def readings(self, message: str, world: World) -> list[Match]:
        """Each distinct (signature, values) that consumes the whole message."""
        if len(message) > 2 * self._longest + MAX_VALUE:
            return []
        text, origins = normalise(message)
        found: dict[object, Match] = {}
        paths = [
            (Match(signature.name, trigger, {}), signature.slots, fixed, names, len(fixed[0]))
            for opening in (text[:length] for length in range(min(INDEXED, len(text)) + 1))
            for signature, trigger, fixed, names in self._by_opening.get(opening, ())
            if text.startswith(fixed[0]) and text.endswith(fixed[-1])
            if all(map(text.__contains__, fixed))
        ]
        for _ in range(len(paths) + MAX_STEPS):
            if not paths:
                return list(found.values())
            match, slots, fixed, names, at = paths.pop()
            if (filled := len(match.values)) == len(names):
                if at == len(text):
                    found[match.name, *sorted(match.values.items())] = match
                continue
            name, following = names[filled], fixed[filled + 1]
            for end in _ends(text, at, following, last=filled + 1 == len(names)):
                if value := slots[name].read(message[origins[at] : origins[end - 1] + 1], world):
                    longer = replace(match, values={**match.values, name: value})
                    paths.append((longer, slots, fixed, names, end + len(following)))
        return []


def _ends(text: str, start: int, following: str, *, last: bool) -> Iterator[int]:
    """Where a value that begins at `start` could end, given the fixed text that follows it."""
    end = len(text) - len(following) if last else text.find(following, start + 1)
    while start < end <= start + MAX_VALUE:
        yield end
        end = -1 if last else text.find(following, end + 1)


def normalise(message: str) -> tuple[str, list[int]]:
    """The folded text without its courtesies, and where in the message each character was."""
    text, origins = fold(message), list(range(len(message)))
    if not message.isascii() or len(text) != len(message):
        text, origins = "", []
        for origin, character in enumerate(message):
            folded = _fold_character(character) or (" " if text[-1:].strip() else "")
            text += folded
            origins += [origin] * len(folded)
        text = text.rstrip()
    opening, closing = _OPENING.match(text), _CLOSING.search(text)
    start, end = opening.end() if opening else 0, closing.start() if closing else len(text)
    return text[start:end], origins[start:end]
