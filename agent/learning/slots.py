"""Slots: which values a trigger may bind. These checks are what makes a match safe."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal

MAX_VALUE = 200
RELATIVE_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_OPENING = 4  # characters
_NUMBER = re.compile(r"[0-9]{1,15}(\.[0-9]{1,15})?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_QUOTES = str.maketrans("“”„«»「」‘’", '"""""""\'\'')

Kind = Literal["seen", "number", "date", "path", "quoted"]


@dataclass(frozen=True)
class World:
    """What a value can be checked against."""

    today: date | None = None  # in the asker's zone
    has_path: Callable[[str], bool] = lambda _: False  # may block


@dataclass(frozen=True)
class Slot:
    kind: Kind
    values: tuple[str, ...] = ()  # confirmed in earlier runs

    @functools.cached_property
    def _known(self) -> dict[str, str]:
        return {fold(value): value for value in reversed(self.values)}

    @functools.cached_property
    def _openings(self) -> frozenset[str]:
        return frozenset(value[:end] for value in self._known for end in range(1, _OPENING + 1))

    def may_begin(self, folded: str) -> bool:
        """A quick way to rule out a value, by how it begins."""
        numeric = self.kind == "number" and folded[:1].isdigit()
        return numeric or not self.confirmable or folded[:_OPENING] in self._openings

    @property
    def confirmable(self) -> bool:
        """Whether it takes any value that a run has confirmed, as a number does "four"."""
        return self.kind in ("seen", "number")

    def spelled(self, value: str) -> str:
        """A confirmed value as it was written in the runs that confirmed it."""
        if not self.confirmable or value in self.values:
            return value
        return self._known.get(fold(value), value)

    def read(self, text: str, world: World) -> str | None:
        """The value that `text` stands for, or None if it fails the check."""
        if not text or len(text) > MAX_VALUE or text != text.strip():
            return None
        match self.kind:
            case "date":
                return _date(text, world)
            case "number":
                passes = bool(_NUMBER.fullmatch(text)) or fold(text) in self._known
            case "path":
                passes = text in self.values or world.has_path(text)
            case "quoted":
                passes = '"' not in fold(text)
            case "seen":
                passes = fold(text) in self._known
        return text if passes else None


def fold(text: str) -> str:
    """Without differences of case, spacing or the style of quotation marks."""
    return " ".join(text.translate(_QUOTES).casefold().split())


def slot_for(values: Collection[str], world: World, *, quoted: bool) -> Slot:
    """The check that all the values pass. With no parser or resolver, only they themselves do."""
    known = tuple(sorted(set(values)))
    kinds: tuple[Kind, ...] = ("number", "date", "path")
    for kind in kinds if len(known) > 1 else ():
        # As it stands: a tool that was given "today" is not to be given a date.
        if all(Slot(kind).read(value, world) == value for value in known):
            return Slot(kind, known if kind == "path" else ())
    return Slot("quoted") if quoted else Slot("seen", known)


def _date(text: str, world: World) -> str | None:
    if world.today and (days := RELATIVE_DAYS.get(text.casefold())) is not None:
        return (world.today + timedelta(days)).isoformat()
    with contextlib.suppress(ValueError):
        return date.fromisoformat(text).isoformat() if _DATE.fullmatch(text) else None
    return None
