"""Finding the runs that are one request with other values, and tracing their arguments."""

import difflib
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote, quote_plus, unquote_plus

from agent.learning import shell
from agent.learning.alignment import known, picks_for
from agent.learning.interpreter import is_url
from agent.learning.procedure import SHELL, Procedure, Step, mapped, text_of
from agent.learning.replay import OtherCalls, replay
from agent.learning.results import Pick, Stop
from agent.learning.runs import Called, Lesson, Run
from agent.learning.slots import Slot, World, fold, slot_for
from agent.learning.text import abstract, find, fixed, holes, phrases, telling, tokens
from agent.learning.triggers import Example, Matcher, Signature, Span, bare, trigger_of
from agent.tool import Effect

MIN_RUNS = 3
MAX_RUNS = 6
MAX_SLOTS = 4
MAX_REQUEST = 500
MAX_GUESSES = 200
_QUOTED = re.compile(r'["“„«「]([^"“”„«»「」]+)["”“»」]')
_NAMES = {"seen": "value", "quoted": "text"}

Stretch = tuple[int, int]


@dataclass(frozen=True)
class Pattern:
    """A procedure that has its steps and no reply yet, and the runs that took them."""

    outline: Procedure
    lessons: list[Lesson]  # the latest first


def extract(latest: Run, earlier: Sequence[Run], world: World) -> Pattern | None:
    """What `latest` has in common with enough of the runs before it, which come latest first."""
    if latest.routine:
        kin = [run for run in earlier if run.routine == latest.routine]
        kin = [run for run in kin[: 2 * MAX_RUNS] if _pattern(latest, [run], [])]
        return _enough(_pattern(latest, kin[: MAX_RUNS - 1], []))
    kin, varying = [], set[Stretch]()
    for run in earlier if len(latest.request) <= MAX_REQUEST else ():
        stretches = _differences(latest, run)
        if stretches is not None and _pattern(latest, [run], stretches):
            kin.append(run)
            varying.update(stretches)
        if len(kin) == MAX_RUNS - 1:
            break
    stretches = _merged(varying)
    if (pattern := _enough(_pattern(latest, kin, stretches))) is None:
        return None
    # Only now that its values are known can a slot be given its check, and be named after it.
    slots: dict[str, Slot] = {}
    for name in pattern.outline.slots:
        values = [lesson.values[name] for lesson in pattern.lessons]
        slot = slot_for(values, world, quoted=f'"{{{name}}}"' in pattern.outline.trigger)
        stem = _NAMES.get(slot.kind, slot.kind)
        slots[f"{stem}{len(slots) + 1}" if stem in slots else stem] = slot
    return _pattern(latest, kin, stretches, slots)


def fit(procedure: Procedure, run: Run) -> tuple[str, Lesson] | None:
    """The phrasing and the values with which a procedure makes the very calls of a run."""
    if run.path != procedure.path or len(run.request) > MAX_REQUEST:
        return None
    if _parameters(procedure.steps) != _parameters(run.steps):
        return None
    message, used = bare(run.request), _arguments(run)
    stretches = [(a, b) for a, b in phrases(message) if find(message[a:b], used)]
    guesses = itertools.permutations(stretches, len(procedure.slots))
    for guess in itertools.islice(guesses, MAX_GUESSES):
        spans = [Span(name, *where) for name, where in zip(procedure.slots, guess, strict=True)]
        lesson = _lesson(run, {span.slot: message[span.start : span.end] for span in spans})
        if _takes(procedure, lesson) and (trigger := trigger_of(Example(message, spans))):
            return (trigger, lesson) if keeps_quotes(procedure, trigger) else None
    return None


def phrasing(procedure: Procedure, request: str, values: Mapping[str, str]) -> str | None:
    """The trigger that a paraphrase would be, if it holds all of its values and stands alone."""
    message, spans = bare(request), []
    for name, value in values.items():
        if not (
            where := [(a, b) for a, b in phrases(message) if fold(message[a:b]) == fold(value)]
        ):
            return None
        spans.append(Span(name, *where[0]))
    trigger = trigger_of(Example(message, spans))
    related = trigger and telling(fixed(trigger)) & telling(fixed(procedure.trigger))
    return trigger if trigger and related and keeps_quotes(procedure, trigger) else None


def keeps_quotes(procedure: Procedure, trigger: str) -> bool:
    """Free text is only ever taken from inside quotes."""
    free = (name for name, slot in procedure.slots.items() if slot.kind == "quoted")
    return all(f'"{{{name}}}"' in trigger for name in free)


def _parameters(steps: Sequence[Step | Called]) -> list[set[str]]:
    """Calls that name other parameters are other calls, which is quick to see."""
    named = (step.arguments.items() for step in steps if step.tool != SHELL)
    return [{name for name, value in each if value is not None} for each in named]


def _enough(pattern: Pattern | None) -> Pattern | None:
    return pattern if pattern and len(pattern.lessons) >= MIN_RUNS else None


def _differences(latest: Run, other: Run) -> list[Stretch] | None:
    """Where the latest request has other words. None if words were added or left out."""
    if other.routine or len(other.request) > MAX_REQUEST:
        return None
    if _parameters(latest.steps) != _parameters(other.steps):
        return None
    ours, theirs = bare(latest.request), bare(other.request)
    spans = tokens(ours)
    pieces = ([fold(text[a:b]) for a, b in tokens(text)] for text in (ours, theirs))
    changes = difflib.SequenceMatcher(None, next(pieces), next(pieces), False).get_opcodes()
    if any(kind in ("insert", "delete") for kind, *_ in changes):
        return None
    changed = [(spans[a][0], spans[b - 1][1]) for kind, a, b, *_ in changes if kind == "replace"]
    quoted = [q.span(1) for q in _QUOTED.finditer(ours) if find(q[1], _arguments(latest))]
    around = [(a, b) for a, b in quoted if any(a <= start < b for start, _ in changed)]
    return _merged([*changed, *around])


def _merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    merged: list[Stretch] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    return merged


def _pattern(
    latest: Run,
    others: Sequence[Run],
    stretches: Sequence[Stretch],
    slots: Mapping[str, Slot] | None = None,
) -> Pattern | None:
    """None unless one trigger and one list of steps account for all of the runs."""
    anything = {name: Slot("quoted") for name in slots or map(str, range(len(stretches)))}
    spans = [Span(name, *where) for name, where in zip(anything, stretches, strict=True)]
    message = "" if latest.routine else bare(latest.request)
    trigger = latest.routine or trigger_of(Example(message, spans))
    if trigger is None or len(spans) > MAX_SLOTS:
        return None
    lessons = [_lesson(latest, {span.slot: message[span.start : span.end] for span in spans})]
    matcher = Matcher([Signature("", (trigger,), anything)])
    for run in others:
        readings = [m.values for m in matcher.readings(run.request, World())] if spans else [{}]
        traced = (r for r in readings if all(find(v, _arguments(run)) for v in r.values()))
        if (values := next(traced, None)) is None:
            return None
        lessons.append(_lesson(run, values))
    steps, picks = _trace(lessons)
    outline = Procedure(
        trigger=trigger,
        for_job=bool(latest.routine),
        slots=dict(slots or anything),
        steps=steps,
        picks=picks,
        example=latest.request,
        example_values=lessons[0].values,
    )
    used = {name.lstrip("#") for step in steps for name in holes(text_of(step.arguments))}
    if used >= anything.keys() and all(_takes(outline, lesson) for lesson in lessons):
        return Pattern(outline, lessons)
    return None


def _lesson(run: Run, values: Mapping[str, str]) -> Lesson:
    """The agent may have put right the case of a value, and its spelling is the one that works."""
    used = _arguments(run)
    return Lesson(run, {name: find(value, used) or value for name, value in values.items()})


def _takes(procedure: Procedure, lesson: Lesson) -> bool:
    unchecked = tuple(replace(step, expect=None, effect=Effect.WRITE) for step in procedure.steps)
    try:
        replay(replace(procedure, steps=unchecked), lesson)
    except (OtherCalls, Stop):
        return False
    return True


def _trace(lessons: Sequence[Lesson]) -> tuple[tuple[Step, ...], dict[str, Pick]]:
    """The latest run's calls, with a hole for all that came from a slot, a result or the scene."""
    latest, steps, picks = lessons[0], [], dict[str, Pick]()
    for place, called in enumerate(latest.run.steps):
        values = known(latest)
        for pick, found in picks_for(lessons, place, functools.partial(_arguments, only=place)):
            # A plain word that never varies is more likely the agent's own than the result's.
            taken = len(set(found)) > 1 or re.search(r"\d\d\d", found[0])
            if taken and not find(found[0], latest.run.request):
                name = f"found{len(picks) + 1}"
                values[name], picks[name] = found[0], pick
        steps.append(_step(called, values))
    used = {name.lstrip("#") for step in steps for name in holes(text_of(step.arguments))}
    return tuple(steps), {name: pick for name, pick in picks.items() if name in used}


def _step(called: Called, values: Mapping[str, str]) -> Step:
    def template(leaf: Any) -> Any:
        if not isinstance(leaf, str):
            return next((f"{{#{n}}}" for n, value in values.items() if value == str(leaf)), leaf)
        if not is_url(leaf) or leaf in values.values():
            return abstract(leaf, values)
        spellings = ({n: encode(v) for n, v in values.items()} for encode in (quote, quote_plus))
        return max((abstract(leaf, each) for each in (values, *spellings)), key=_hole_count)

    if called.tool != SHELL:
        return Step(called.tool, mapped(called.arguments, template))
    command = shell.with_holes_unquoted(abstract(called.arguments["command"], values))
    return Step(SHELL, called.arguments | {"command": command})


def _hole_count(template: str) -> int:
    return len(holes(template))


def _arguments(run: Run, only: int | None = None) -> str:
    steps = run.steps if only is None else run.steps[only : only + 1]
    lines = "\n".join(text_of(step.arguments) for step in steps).splitlines()
    return "\n".join(f"{line}\n{unquote_plus(line)}" if is_url(line) else line for line in lines)
