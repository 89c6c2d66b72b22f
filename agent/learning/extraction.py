"""Finding the runs that are one request with other values, and where those values stand."""

import difflib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence

from agent.learning.procedure import leaves
from agent.learning.runs import Run
from agent.learning.slots import Slot, World, fold, slot_for
from agent.learning.text import find, phrases, tokens, words
from agent.learning.tracing import Pattern, Stretch, arguments_of, fit, parameters_of, traced
from agent.learning.triggers import MAX_REQUEST, bare

MIN_RUNS = 3
MAX_RUNS = 6
_QUOTED = re.compile(r'["“„«「]([^"“”„«»「」]+)["”“»」]')
_NAMES = {"seen": "value", "quoted": "text"}


def extract(latest: Run, earlier: Sequence[Run], world: World) -> Pattern | None:
    """What `latest` has in common with enough of the runs before it, which come latest first."""
    if latest.routine:
        kin = [run for run in earlier if run.routine == latest.routine]
        kin = [run for run in kin[: 2 * MAX_RUNS] if traced(latest, [run], [])]
        return _enough(traced(latest, kin[: MAX_RUNS - 1], []))
    kin, varying = [], set[Stretch]()
    for run in earlier if len(latest.request) <= MAX_REQUEST else ():
        stretches = _differences(latest, run)
        if stretches is not None and traced(latest, [run], stretches):
            kin.append(run)
            varying.update(stretches)
        if len(kin) == MAX_RUNS - 1:
            break
    stretches = _joined(latest, _merged(varying))
    if (pattern := _enough(traced(latest, kin, stretches))) is None:
        return None
    return traced(latest, kin, stretches, _checked_slots(pattern, world))


def extract_reworded(latest: Run, earlier: Sequence[Run], world: World) -> Pattern | None:
    """The same, for runs that were asked for in other words and got the same words in reply."""
    if latest.routine or len(latest.request) > MAX_REQUEST:
        return None
    kin, passed_on = [], set[Stretch]()
    for run in earlier:
        if parameters_of(latest.steps) == parameters_of(run.steps) and _replied_alike(latest, run):
            stretches = _passed_on(latest, run)
            if (alone := traced(latest, [], stretches)) and fit(alone.outline, run):
                kin.append(run)
                passed_on.update(stretches)
        if len(kin) == MAX_RUNS - 1:
            break

    def with_kin(slots: Mapping[str, Slot] | None) -> Pattern | None:
        if (alone := traced(latest, [], _merged(passed_on), slots)) is None:
            return None
        lessons = filter(None, (fit(alone.outline, run) for run in kin))
        return _enough(Pattern(alone.outline, [*alone.lessons, *lessons]))

    pattern = with_kin(None) if len(kin) + 1 >= MIN_RUNS else None
    return pattern and with_kin(_checked_slots(pattern, world))


def _checked_slots(pattern: Pattern, world: World) -> dict[str, Slot]:
    """Only once its values are known can a slot be given its check, and be named after it."""
    slots: dict[str, Slot] = {}
    triggers = [lesson.phrasing or pattern.outline.trigger for lesson in pattern.lessons]
    for name in pattern.outline.slots:
        values = [lesson.values[name] for lesson in pattern.lessons]
        slot = slot_for(values, world, quoted=all(f'"{{{name}}}"' in each for each in triggers))
        stem = _NAMES.get(slot.kind, slot.kind)
        slots[f"{stem}{len(slots) + 1}" if stem in slots else stem] = slot
    return slots


def _replied_alike(one: Run, other: Run) -> bool:
    """But for what their calls supplied. This tells apart two uses of the same calls."""
    texts = (
        text for run in (one, other) for text in (arguments_of(run), *(s.result for s in run.steps))
    )
    supplied, apart = "\n".join(texts).casefold(), words(one.reply) ^ words(other.reply)
    # Results are long, and a hundred runs are tried, so the quick search comes first.
    return not apart or (all(word in supplied for word in apart) and apart <= words(supplied))


def _passed_on(latest: Run, other: Run) -> list[Stretch]:
    """Where the latest request has what went into its calls, unless that is a constant."""
    message, ours, theirs = bare(latest.request), arguments_of(latest), arguments_of(other)
    whole = _whole_arguments(latest)
    said = {(a, b): message[a:b] for a, b in phrases(message) if find(message[a:b], ours)}
    chosen: dict[str, Stretch] = {}
    for (a, b), text in sorted(said.items(), key=lambda s: (fold(s[1]) not in whole, -len(s[1]))):
        varies = not find(text, theirs) or (fold(text) in whole and find(text, other.request))
        if varies and all(b <= start or end <= a for start, end in chosen.values()):
            chosen.setdefault(fold(text), (a, b))
    return sorted(chosen.values())


def _enough(pattern: Pattern | None) -> Pattern | None:
    return pattern if pattern and len(pattern.lessons) >= MIN_RUNS else None


def _differences(latest: Run, other: Run) -> list[Stretch] | None:
    """Where the latest request has other words. None if words were added or left out."""
    if other.routine or len(other.request) > MAX_REQUEST:
        return None
    if parameters_of(latest.steps) != parameters_of(other.steps):
        return None
    ours, theirs = bare(latest.request), bare(other.request)
    spans = tokens(ours)
    pieces = ([fold(text[a:b]) for a, b in tokens(text)] for text in (ours, theirs))
    changes = difflib.SequenceMatcher(None, next(pieces), next(pieces), False).get_opcodes()
    if any(kind in ("insert", "delete") for kind, *_ in changes):
        return None
    changed = [(spans[a][0], spans[b - 1][1]) for kind, a, b, *_ in changes if kind == "replace"]
    quoted = [q.span(1) for q in _QUOTED.finditer(ours) if find(q[1], arguments_of(latest))]
    around = [(a, b) for a, b in quoted if any(a <= start < b for start, _ in changed)]
    return _merged([*changed, *around])


def _merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _joined(run: Run, stretches: Sequence[Stretch]) -> list[Stretch]:
    """Neighbours that are one argument together, as "New York" is, are one value."""
    message, whole = bare(run.request), _whole_arguments(run)
    pairs = itertools.combinations(stretches, 2)
    return _merged(
        [*stretches, *((a, b) for (a, _), (_, b) in pairs if fold(message[a:b]) in whole)]
    )


def _whole_arguments(run: Run) -> set[str]:
    return {fold(str(leaf)) for step in run.steps for leaf in leaves(step.arguments)}
