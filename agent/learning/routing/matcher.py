"""The search for the procedure whose wordings are most like a message, in any language."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from agent.learning.procedure.model import MAX_REQUEST, Procedure, leaves
from agent.learning.procedure.slots import PathExists
from agent.learning.procedure.templates import (
    ENDS,
    fold,
    literal_text,
    names_in,
    tokens,
    wording_of,
    words,
)
from agent.learning.procedure.version import Version
from agent.learning.routing.tagger import SLOT, Span, Tagger, sequence_of, words_of

MAX_TOKENS = 40  # of a message in which values are looked for
STEM = 5  # letters
MIN_HINTED = 0.25
# These were tuned with benchmarks/router.py, on its training file.
NEAREST = 6  # groups that are compared with a message
TAGGED_GROUPS = 3  # of them may look for values in it,
TAGGED_SHARE = 0.7  # if they share this much of what the nearest does
NEW_VALUE = 0.3  # the weight of an unknown word in a value, against one in the wording
MIN_SIMILARITY = 0.2
MIN_CONFIDENCE = 0.6  # of the best reading of the values, among all readings


@dataclass(frozen=True)
class RouteMatch:
    """A version that matches a request, with the values for its slots."""

    version: Version
    wording: str
    values: dict[str, str] = field(default_factory=dict)
    known: bool = True  # the agent has used these calls for this very wording
    checked: bool = True  # each value has passed a check, or has been seen before


@dataclass(eq=False)
class _Group:
    """Wordings that share a vocabulary.

    Those of one version without slots, of all versions with slots that call the same tools, or of
    one request that needed no procedure.
    """

    by_labels: dict[frozenset[str], list[Version]] = field(default_factory=dict)
    stems: set[str] = field(default_factory=set)
    tagger: Tagger | None = None


class Matcher:
    """One person's versions, indexed by the stems of their wordings and values."""

    def __init__(
        self, versions: Sequence[Version], others: Sequence[str], *, any_words: bool
    ) -> None:
        self._min_similarity = 0 if any_words else MIN_SIMILARITY
        self._exact: dict[str, Version] = {}
        self._labels = {version.id: _labels(version.procedure) for version in versions}
        self._slots = {version.id: version.slots for version in versions}
        self._wordings = defaultdict[str, list[frozenset[str]]](list)
        groups = defaultdict[object, _Group](_Group)
        for version in reversed(versions):  # so that a later one takes a wording over
            tools = tuple(step.tool for step in version.procedure.steps)
            self._add(groups[tools if version.procedure.slots else version.id], version)
        self._latest = list(groups.values())[-1:]
        for text in (*(miss for version in versions for miss in version.stats.misses), *others):
            groups[wording_of(text, {}), None].stems = set(_stems(words_of(text)))
        self._postings = defaultdict[str, list[_Group]](list)
        for group in sorted(groups.values(), key=lambda group: len(group.stems)):
            for stem in group.stems:
                self._postings[stem].append(group)
        self._count = len(groups)
        self._weights = {stem: self._weigh(stem, len(g)) for stem, g in self._postings.items()}

    def match(self, request: str, exists: PathExists) -> RouteMatch | None:
        """The version whose reads should come first. May block."""
        if len(request) > MAX_REQUEST:
            return None
        if version := self._exact.get(wording := wording_of(request, {})):
            return RouteMatch(version, wording)
        for score, version, texts in sorted(self._options(request), key=lambda each: -each[0]):
            if score < self._min_similarity or version is None:
                return None
            missed = wording in version.stats.misses
            if not missed and (match := self._read(version, request, texts, exists)):
                return match
        return None

    def similar_to(self, request: str) -> list[Version]:
        stems = _stems(words_of(request[:MAX_REQUEST]))
        versions = (v for g in self._nearest(stems) for vs in g.by_labels.values() for v in vs)
        scores = [(self._recall(self._wordings[v.id], stems), v.id, v) for v in versions]
        return [version for score, _, version in heapq.nlargest(3, scores) if score >= MIN_HINTED]

    def _add(self, group: _Group, version: Version) -> None:
        labels = self._labels[version.id]
        group.by_labels.setdefault(frozenset(labels.values()), []).insert(0, version)
        sequences = [sequence_of(wording, labels) for wording in version.stats.wordings]
        self._wordings[version.id] = [_stems(sequence) for sequence in sequences]
        group.stems.update(*self._wordings[version.id])
        if not labels:
            self._exact |= dict.fromkeys(version.stats.wordings, version)
            return
        group.tagger = group.tagger or Tagger()
        for sequence in sequences:
            group.tagger.add_wording(sequence)
        for name, slot in self._slots[version.id].items():
            group.tagger.add_values(labels[name], slot.values)
            group.stems |= _stems(word for value in slot.values for word in words_of(value))

    def _options(self, request: str) -> Iterator[tuple[float, Version | None, dict[str, str]]]:
        """How like the message each version is, with the text for each of its slots.

        None stands for a request that needed no procedure.
        """
        spans = [(a, b) for a, b in tokens(request) if a < len(request.rstrip(ENDS))]
        written = [request[start:end] for start, end in spans]
        folded = [fold(word) for word in written]
        stems = _stems(folded)
        nearest = self._nearest(stems)
        without_slots = [(group, ()) for group in nearest if not group.tagger]
        for group, tagged in [*_tagged(nearest, written), *without_slots]:
            inside = {n for _, first, last in tagged for n in range(first, last + 1)}
            rest = _stems(word for n, word in enumerate(folded) if n not in inside)
            texts = {label: request[spans[a][0] : spans[b][1]] for label, a, b in tagged}
            familiar = self._familiar(rest, stems - rest, group)
            if not group.by_labels:
                yield familiar * self._recall([group.stems], rest), None, {}
            for version in group.by_labels.get(frozenset(texts), ()):
                given = {name: texts[label] for name, label in self._labels[version.id].items()}
                known = given and wording_of(request, given) in version.stats.wordings
                score = familiar * self._recall(self._wordings[version.id], rest)
                yield score + bool(known and score >= self._min_similarity), version, given

    def _nearest(self, stems: frozenset[str]) -> list[_Group]:
        shared = defaultdict[_Group, float](float)
        for stem in sorted(stems & self._weights.keys()):
            weight = self._weights[stem]
            for group in self._postings[stem]:
                shared[group] += weight
        ranked = sorted(shared, key=shared.__getitem__, reverse=True)[:NEAREST]
        tagging = [group for group in ranked if group.tagger][:TAGGED_GROUPS]
        tagging = [group for group in tagging if shared[group] >= TAGGED_SHARE * shared[tagging[0]]]
        nearest = [group for group in ranked if not group.tagger or group in tagging]
        return nearest or ([] if self._min_similarity else self._latest)

    def _read(
        self, version: Version, request: str, given: Mapping[str, str], exists: PathExists
    ) -> RouteMatch | None:
        slots, wording = self._slots[version.id], wording_of(request, given)
        values = {name: slots[name].read(text, exists) or "" for name, text in given.items()}
        known = wording in version.stats.wordings
        if not all(values.values()) or not (known or _may_guess(version, request)):
            return None
        strict = (slots[name].read(text, exists, strict=True) for name, text in given.items())
        return RouteMatch(version, wording, values, known, all(strict))

    def _familiar(self, wording: frozenset[str], values: frozenset[str], group: _Group) -> float:
        """The share of a message's words that the group knows, by weight."""
        known = self._weight((wording | values) & group.stems)
        new = self._weight(wording - group.stems) + NEW_VALUE * self._weight(values - group.stems)
        return known / (known + new) if known else 0

    def _recall(self, wordings: Iterable[Set[str]], stems: frozenset[str]) -> float:
        """The share of the nearest wording's words that the message has, by weight."""
        sharing = (each for each in wordings if stems & each)
        shares = (self._weight(stems & each) / self._weight(each) for each in sharing)
        return max(shares, default=0)

    def _weight(self, stems: Iterable[str]) -> float:
        return sum(self._weights.get(stem) or self._weigh(stem, 1) for stem in stems)

    def _weigh(self, stem: str, groups: int) -> float:
        """Rare words count for more, and so do long ones, which in any language say more."""
        length = min(len(stem), STEM) if stem.isascii() else STEM
        return length * math.log(1 + (self._count + 1) / groups)


def _tagged(
    groups: Sequence[_Group], written: Sequence[str]
) -> list[tuple[_Group, tuple[Span, ...]]]:
    """The one way to read a message's values, if it is likelier than all the others together."""
    readings = [
        (score, group, tagged)
        for group in groups
        if group.tagger and len(written) <= MAX_TOKENS
        for score, tagged in group.tagger.readings(written)
    ]
    best = heapq.nlargest(1, readings, key=lambda reading: reading[0])
    total = sum(math.exp(score - best[0][0]) for score, _, _ in readings)
    return [(group, tagged) for _, group, tagged in best if total * MIN_CONFIDENCE <= 1]


def _may_guess(version: Version, request: str) -> bool:
    """False if its wordings name a part of its calls, such as a city, that the request lacks."""
    in_calls = words(literal_text(version.procedure.text))
    if missing := in_calls - words(request):
        named = [words(literal_text(wording)) & in_calls for wording in version.stats.wordings]
        if any(named) and all(each & missing for each in named if each):
            return False
    return bool(version.procedure.reads) and not version.may_act


def _stems(sequence: Iterable[str]) -> frozenset[str]:
    written = (word for word in sequence if word[0] != SLOT and any(map(str.isalnum, word)))
    return frozenset(word[:STEM] if word.isalpha() else word for word in written)


def _labels(procedure: Procedure) -> dict[str, str]:
    """For each slot, where its value goes. Procedures that put it there share a label."""
    labels: dict[str, str] = {}
    for place, step in enumerate(procedure.steps):
        for path, leaf in leaves(step.arguments):
            for name in sorted(names_in(str(leaf)) & procedure.slots.keys() - labels.keys()):
                label = f"{SLOT}{place}{path} {literal_text(leaf).strip()}"
                labels[name] = label + "'" * sum(each.startswith(label) for each in labels.values())
    return labels
