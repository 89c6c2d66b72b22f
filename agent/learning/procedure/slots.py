"""Slots: the values that a procedure takes from a message, and their checks."""

import functools
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

from agent.learning.procedure.templates import NUMBER, fold
from profiles.base.errors import HermesError
from profiles.profile import Profile
from profiles.workspace import Workspace

MAX_VALUE = 200
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")

Kind = Literal["seen", "number", "date", "path", "quoted"]
PathExists = Callable[[str], bool]  # may block


@dataclass(frozen=True)
class Slot:
    """A parameter of a procedure: the check that a value must pass, and the values seen."""

    kind: Kind
    values: tuple[str, ...] = ()  # as the agent's own calls spelled them

    @functools.cached_property
    def _by_folded(self) -> dict[str, str]:
        return {fold(value): value for value in reversed(self.values)}

    def read(self, text: str, exists: PathExists, *, strict: bool = False) -> str | None:
        """The value that `text` stands for. If `strict`, text that has no check must be known."""
        if value := text if text in self.values else self._by_folded.get(fold(text)):
            return text if self.kind == "quoted" else value
        fits: dict[Kind, Callable[[], object]] = {
            "number": lambda: re.fullmatch(NUMBER, text),
            "date": lambda: _DATE.fullmatch(text),
            "path": lambda: exists(text),
            "quoted": lambda: '"' not in fold(text),
            "seen": lambda: not strict,
        }
        return text if 0 < len(text) <= MAX_VALUE and fits[self.kind]() else None


def slot_for(values: Collection[str], exists: PathExists, *, quoted: bool) -> Slot:
    """The strictest check that all the values pass."""
    kinds: tuple[Kind, ...] = ("number", "date", "path")
    passed = (kind for kind in kinds if all(Slot(kind).read(value, exists) for value in values))
    return Slot(next(passed, "quoted" if quoted else "seen"), tuple(sorted(set(values))))


def paths_of(profile: Profile) -> PathExists:
    workspace = Workspace(profile)

    def exists(path: str) -> bool:
        try:
            return workspace.resolve(path).exists()
        except (HermesError, OSError):
            return False

    return exists
