"""Triggers: a template from an example, and matching a whole message with no model call.

A trigger is normalised text with `{slot}` in it, and `{{` and `}}` for braces.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from agent.learning.slots import MAX_VALUE, Slot, World, fold

MIN_FIXED_LETTERS = 2
MAX_STEPS = 5000  # of one search; a message that needs more is a miss
_OPENING = re.compile(r"(?:(?:please|hey|hi|hello|(?:can|could|would) you),? |[¿¡])*")
_CLOSING = re.compile(r"(?:,? (?:please|thanks|thank you)| ?[.?!。？！]){0,6}$")
_PIECE = re.compile(r"\{(\w+)\}|\{\{|\}\}|.", re.DOTALL)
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
    text, origins = _normalise(example.text)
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
    _, origins = _normalise(message)
    return message[origins[0] : origins[-1] + 1] if origins else ""


def escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


@dataclass(slots=True)
class _Node:
    characters: dict[str, "_Node"] = field(default_factory=dict)
    slots: dict[tuple[str, Slot], "_Node"] = field(default_factory=dict)
    ends: list[tuple[str, str]] = field(default_factory=list)  # a signature's name, its trigger


class Matcher:
    """All the triggers in one trie of characters, so a message costs the same however many."""

    def __init__(self, signatures: Iterable[Signature]) -> None:
        self._root, self._longest = _Node(), 0
        for signature in signatures:
            for trigger in signature.triggers:
                self._add(signature, trigger)

    def match(self, message: str, world: World) -> Match | None:
        """The one reading of the whole message. Two readings are as good as none."""
        readings = self.readings(message, world)
        return readings[0] if len(readings) == 1 else None

    def readings(self, message: str, world: World) -> list[Match]:
        """Each distinct (signature, values) that consumes the whole message."""
        if len(message) > 2 * self._longest + MAX_VALUE:
            return []
        text, origins = _normalise(message)
        found: dict[object, Match] = {}
        paths: list[tuple[_Node, int, dict[str, str]]] = [(self._root, 0, {})]
        for _ in range(MAX_STEPS):
            if not paths:
                return list(found.values())
            node, at, values = paths.pop()
            if at == len(text):
                for name, trigger in node.ends:
                    found.setdefault((name, *sorted(values.items())), Match(name, trigger, values))
                continue
            if following := node.characters.get(text[at]):
                paths.append((following, at + 1, values))
            for (name, slot), after in node.slots.items():
                closed = slot.kind == "seen"
                for end in slot.known_ends(text, at) if closed else _possible_ends(text, at, after):
                    if value := slot.read(message[origins[at] : origins[end - 1] + 1], world):
                        paths.append((after, end, values | {name: value}))
        return []

    def _add(self, signature: Signature, trigger: str) -> None:
        node, length = self._root, 0
        for piece in _PIECE.finditer(trigger):
            if name := piece[1]:
                node = node.slots.setdefault((name, signature.slots[name]), _Node())
            else:
                node = node.characters.setdefault(piece[0][0], _Node())
            length += MAX_VALUE if name else 1
        node.ends.append((signature.name, trigger))
        self._longest = max(self._longest, length)


def _possible_ends(text: str, start: int, after: _Node) -> Iterator[int]:
    for end in range(start + 1, min(len(text), start + MAX_VALUE) + 1):
        if after.ends if end == len(text) else (after.slots or text[end] in after.characters):
            yield end


def _normalise(message: str) -> tuple[str, list[int]]:
    """The folded text without its courtesies, and where in the message each character was."""
    text, origins = "", list[int]()
    for origin, character in enumerate(message):
        folded = _fold_character(character) or (" " if text[-1:].strip() else "")
        text += folded
        origins += [origin] * len(folded)
    text = text.rstrip()
    opening, closing = _OPENING.match(text), _CLOSING.search(text)
    start, end = opening.end() if opening else 0, closing.start() if closing else len(text)
    return text[start:end], origins[start:end]
