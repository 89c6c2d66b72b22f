"""Reading a message that is pieced together from phrasings on which procedures have agreed.

People seldom repeat a whole sentence, but they do repeat its parts. Nothing unknown may get in:
each word must stand in three agreed phrasings, and each pair of neighbours in one. Nothing that
mattered may be left out: the message must have all the words of one of those phrasings.
"""

import functools
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from agent.learning.library import AGREEMENTS, Hit, Version
from agent.learning.slots import MAX_VALUE, Kind, Slot, World
from agent.learning.text import fixed, pieces, words
from agent.learning.triggers import (
    MAX_REQUEST,
    MAX_STEPS,
    Example,
    Span,
    normalise,
    split,
    trigger_of,
)

_EDGE = ""  # comes before the first word, and after the last

Role = tuple[int | None, str]  # the step and the parameter that a slot fills, or else its name
Symbol = str | Role
Filled = tuple[tuple[Role, int, int], ...]  # where in a message the value for each role stands


@dataclass(frozen=True)
class _Message:
    text: str
    words: list[str]  # folded, marks included, and ending in the edge
    places: list[tuple[int, int]]


class Splicer:
    def __init__(self, versions: Iterable[Version]) -> None:
        alike: defaultdict[str, list[Version]] = defaultdict(list)
        for version in versions:
            if not version.procedure.needs_approval:
                alike[_conduct(version)].append(version)
        self._kins = [kin for kin in map(_Kin, alike.values()) if kin.pairs]

    def readings(self, request: str, world: World) -> list[Hit]:
        if not self._kins or len(request) > MAX_REQUEST:
            return []
        text, origins = normalise(request)
        found = pieces(text)
        message = _Message(
            request,
            [*(text[start:end] for start, end in found), _EDGE],
            [(origins[start], origins[end - 1] + 1) for start, end in found],
        )
        return [hit for kin in self._kins for hit in kin.readings(message, world)]


class _Kin:
    """Procedures that differ only in which arguments are asked for. They share what they know."""

    def __init__(self, versions: Sequence[Version]) -> None:
        self._members = [(version, _names_by_role(version)) for version in versions]
        self._phrasings = set[tuple[Symbol, ...]]()
        values, kinds = defaultdict[Role, set[str]](set), defaultdict[Role, set[Kind]](set)
        for version, names in self._members:
            roles = {name: role for role, name in names.items()}
            self._phrasings.update(_symbols(each, roles) for each in version.standing.agreed)
            slots = version.signature(proven=True).slots
            for role, name in names.items():
                values[role].update(slots[name].values)
                kinds[role].add(slots[name].kind)
        self._checks = {
            role: {kind: Slot(kind, tuple(sorted(values[role]))) for kind in kinds[role]}
            for role in kinds
        }
        counts = Counter(symbol for each in self._phrasings for symbol in set(each))
        pairs = {pair for each in self._phrasings for pair in itertools.pairwise(each)}
        self.pairs = {(a, b) for a, b in pairs if min(counts[a], counts[b]) >= AGREEMENTS}
        self._roles_after: dict[Symbol, list[Role]] = {}
        for before, after in self.pairs:
            if not isinstance(after, str):
                self._roles_after.setdefault(before, []).append(after)

    def readings(self, message: _Message, world: World) -> Iterator[Hit]:
        for filled in self._ways_through(message, world):
            for version, names in self._members:
                fits = names.keys() == {role for role, *_ in filled}
                if fits and (hit := self._hit(version, names, message.text, filled, world)):
                    yield hit

    def _ways_through(self, message: _Message, world: World) -> list[Filled]:
        found: list[Filled] = []
        paths: list[tuple[Symbol, int, Filled]] = [(_EDGE, 0, ())]
        for _ in range(MAX_STEPS):
            if not paths:
                return found
            last, at, filled = paths.pop()
            word = message.words[at]
            if (last, word) in self.pairs:
                if word == _EDGE:
                    found.append(filled)
                else:
                    paths.append((word, at + 1, filled))
            for role in self._roles_after.get(last, ()):
                if all(role != taken for taken, *_ in filled):
                    for after, start, end in self._values(role, message, at, world):
                        paths.append((role, after, (*filled, (role, start, end))))
        return []

    def _values(
        self, role: Role, message: _Message, at: int, world: World
    ) -> Iterator[tuple[int, int, int]]:
        """For each value that begins at a word: the word after it, its start and its end."""
        slots = [slot for slot in self._checks[role].values() if slot.may_begin(message.words[at])]
        for after, (_, end) in enumerate(message.places[at:] if slots else (), at + 1):
            if end - (start := message.places[at][0]) > MAX_VALUE:
                return
            if (role, message.words[after]) in self.pairs or role in self._roles_after:
                text = message.text[start:end]
                if any(slot.read(text, world) for slot in slots):
                    yield after, start, end

    def _hit(
        self, version: Version, names: dict[Role, str], text: str, filled: Filled, world: World
    ) -> Hit | None:
        procedure, values = version.procedure, {}
        for role, start, end in filled:
            slot = self._checks[role][procedure.slots[names[role]].kind]
            if (value := slot.read(text[start:end], world)) is None:
                return None
            values[names[role]] = slot.spelled(value)
        trigger = trigger_of(Example(text, [Span(names[role], *at) for role, *at in filled]))
        if not trigger or not procedure.may_be_asked_as(trigger):
            return None
        said = set(_parts(trigger))
        complete = any(said >= _words(each) for each in self._phrasings)
        return Hit(version, trigger, values, spliced=True) if complete else None


def _conduct(version: Version) -> str:
    """The same for procedures that say the same of the same calls, but for their slots."""
    procedure, asked = version.procedure, version.procedure.asked_for()
    if procedure.judge is not None:  # only its own phrasing says what it reports
        return version.id
    calls = [
        (
            step.tool,
            {key: each for key, each in step.arguments.items() if (place, key) not in asked},
        )
        for place, step in enumerate(procedure.steps)
    ]
    facts, said = sorted(map(repr, procedure.picks.values())), sorted(words(fixed(procedure.reply)))
    return json.dumps([calls, facts, said], sort_keys=True)


def _names_by_role(version: Version) -> dict[Role, str]:
    roles: dict[str, Role] = {name: (None, name) for name in version.procedure.slots}
    roles |= {name: role for role, name in version.procedure.asked_for().items()}
    return {role: name for name, role in roles.items()}


def _words(phrasing: Iterable[Symbol]) -> set[str]:
    return {each for each in phrasing if isinstance(each, str) and each.isalnum()}


def _symbols(trigger: str, roles: Mapping[str, Role]) -> tuple[Symbol, ...]:
    return tuple(roles[each[0]] if isinstance(each, tuple) else each for each in _parts(trigger))


@functools.lru_cache(maxsize=4096)  # a shelf is built anew whenever it has learned anything
def _parts(trigger: str) -> list[str | tuple[str]]:
    """Its words, and its slots' names in tuples, from edge to edge."""
    parts: list[str | tuple[str]] = [_EDGE]
    for stretch, name in itertools.zip_longest(*split(trigger)):
        parts += [*(stretch[a:b] for a, b in pieces(stretch)), (name,) if name else _EDGE]
    return parts
