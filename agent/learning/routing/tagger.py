"""The slot tagger: a hidden Markov model, counted from known wordings, that finds values."""

import functools
import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter

from agent.learning.procedure.templates import fold, render, tokens

MAX_VALUE_TOKENS = 10
# These were tuned with benchmarks/router.py, on its training file.
BEAM = 6
BEAM_WIDTH = 6.0  # in log probability
LABELS_TRIED = 3  # for each stretch of words
NEW_WORD = 1e-3  # the chance that a new word is one in particular
SHARED_WORDS = 0.3  # how often a value takes a word that is known from elsewhere
ODD_WORDING = 0.01  # how often a word of the wording has a capital
SMOOTHING = 0.6
START, END = "\1", "\2"
SLOT = "\0"  # begins a label, in a sequence of words

Span = tuple[str, int, int]  # a label, and the first and last token of its value


def words_of(text: str) -> list[str]:
    return [fold(text[start:end]) for start, end in tokens(text)]


def sequence_of(wording: str, labels: dict[str, str]) -> list[str]:
    """A wording's words, with the label of each slot in its place."""
    names = list(labels)
    pieces = render(wording, lambda name: f"\n{names.index(name)}\n").split("\n")
    return [
        token
        for place, piece in enumerate(pieces)
        for token in ([labels[names[int(piece)]]] if place % 2 else words_of(piece))
    ]


class _Counts:
    """Counts with Witten-Bell smoothing: the more kinds were seen, the likelier a new one."""

    def __init__(self) -> None:
        self.seen, self.total = Counter[object](), 0

    def add(self, event: object) -> None:
        self.seen[event] += 1
        self.total += 1

    def chance(self, event: object, otherwise: float) -> float:
        spare = SMOOTHING * len(self.seen) or 1
        return (self.seen.get(event, 0) + spare * otherwise) / (self.total + spare)


class _Values:
    """Statistics of the values that one slot has had."""

    def __init__(self) -> None:
        self.whole, self.words = _Counts(), _Counts()
        self.lengths, self.shapes = _Counts(), _Counts()


class Tagger:
    """A model of the wordings and values of the procedures that call the same tools."""

    def __init__(self) -> None:
        self._all, self._in_values = _Counts(), _Counts()
        self._after = defaultdict[str, _Counts](_Counts)
        self._slots = defaultdict[str, _Values](_Values)
        self._step = functools.lru_cache(maxsize=4096)(self._log_step)
        self._word = functools.lru_cache(maxsize=4096)(self._log_word)

    def add_wording(self, sequence: Sequence[str]) -> None:
        for before, token in zip([START, *sequence], [*sequence, END], strict=True):
            self._all.add(token)
            self._after[before].add(token)

    def add_values(self, label: str, values: Iterable[str]) -> None:
        slot = self._slots[label]
        for value in values:
            written = [value[start:end] for start, end in tokens(value)]
            slot.whole.add(tuple(map(fold, written)))
            slot.lengths.add(len(written))
            for word in written:
                slot.words.add(fold(word))
                slot.shapes.add(_shape(word))
                self._in_values.add(fold(word))

    def readings(self, written: Sequence[str]) -> list[tuple[float, tuple[Span, ...]]]:
        """The likeliest ways to divide a message's tokens into wording and values, best first."""
        words, step = [fold(word) for word in written], self._step
        spans = self._spans(words, [_shape(word) for word in written])
        beams: list[list[tuple[float, str, tuple[Span, ...]]]] = [[] for _ in range(len(words) + 1)]
        beams[0].append((0, START, ()))
        for at, word in enumerate(words):
            best = sorted(beams[at], key=itemgetter(0), reverse=True)[:BEAM]
            usual = not at or len(word) == 1 or written[at] == word
            as_wording = 0 if usual else math.log(ODD_WORDING)
            for score, last, tagged in best:
                if score < best[0][0] - BEAM_WIDTH:
                    break
                beams[at + 1].append((score + step(last, word) + as_wording, word, tagged))
                used = {span[0] for span in tagged}
                for fit, label, end in spans[at]:
                    if label not in used:
                        longer = (*tagged, (label, at, end - 1))
                        beams[end].append((score + step(last, label) + fit, label, longer))
        ends = ((score + step(last, END), tagged) for score, last, tagged in beams[-1] if tagged)
        return heapq.nlargest(BEAM, ends)

    def _log_step(self, before: str, token: str) -> float:
        alone = self._all.chance(token, NEW_WORD)
        after = self._after.get(before)
        return math.log(after.chance(token, alone) if after else alone)

    def _spans(
        self, words: Sequence[str], shapes: Sequence[str]
    ) -> list[list[tuple[float, str, int]]]:
        """For each token, the values that could begin there: log chance, label and end."""
        stretches = [
            (at, end, tuple(words[at:end]))
            for at in range(len(words))
            for end in range(at + 1, min(len(words), at + MAX_VALUE_TOKENS) + 1)
        ]
        fits = [self._fits(label, words, shapes, stretches) for label in self._slots]
        spans: list[list[tuple[float, str, int]]] = [[] for _ in words]
        for (at, end, _), scores in zip(stretches, zip(*fits, strict=True), strict=True):
            best = sorted(zip(scores, self._slots, strict=True))[-LABELS_TRIED:]
            spans[at] += [(score, label, end) for score, label in best]
        return spans

    def _fits(
        self,
        label: str,
        words: Sequence[str],
        shapes: Sequence[str],
        stretches: Sequence[tuple[int, int, tuple[str, ...]]],
    ) -> list[float]:
        """For each stretch, the log of the chance that the slot has it as its value."""
        slot = self._slots[label]
        uses, seen = max(self._all.seen[label], slot.whole.total), slot.whole.seen
        novelty = min(len(seen) / (uses + 1), 0.9) or 0.9
        each_word = map(self._word, itertools.repeat(label), words, shapes)
        spelled = list(itertools.accumulate(each_word, initial=0.0))
        chances = (slot.lengths.chance(n, 0.5 ** min(n, 9)) for n in range(len(words) + 1))
        lengths = [math.log(novelty * chance) for chance in chances]
        return [
            math.log((1 - novelty) * seen[value] / slot.whole.total)
            if value in seen
            else spelled[end] - spelled[at] + lengths[end - at]
            for at, end, value in stretches
        ]

    def _log_word(self, label: str, word: str, shape: str) -> float:
        slot = self._slots[label]
        elsewhere = self._all.chance(word, 0) + self._in_values.chance(word, 0)
        chance = slot.words.chance(word, SHARED_WORDS * elsewhere + NEW_WORD)
        return math.log(chance * slot.shapes.chance(shape, 0.2))


def _shape(word: str) -> str:
    if word[0].isdigit():
        return "0"
    if len(word) > 1 and word.isupper():
        return "AA"
    return "." if not word.replace("'", "").isalpha() else "A" if word[0].isupper() else "a"
