"""Tracing each argument of a run to its source, and fitting other runs to the result."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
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
from agent.learning.slots import Slot, World, fold
from agent.learning.text import abstract, find, fixed, holes, phrases, telling
from agent.learning.triggers import MAX_REQUEST, Example, Matcher, Signature, Span, bare, trigger_of
from agent.tool import Effect

MAX_SLOTS = 6
MAX_GUESSES = 200

Stretch = tuple[int, int]  # of a request without its courtesies


@dataclass(frozen=True)
class Pattern:
    """A procedure that has its steps and no reply yet, and the runs that took them."""

    outline: Procedure
    lessons: list[Lesson]  # the latest first

    @property
    def reworded(self) -> bool:
        return any(lesson.phrasing for lesson in self.lessons)


def traced(
    latest: Run,
    others: Sequence[Run],
    stretches: Sequence[Stretch],
    slots: Mapping[str, Slot] | None = None,
) -> Pattern | None:
    """None unless one trigger and one list of steps account for all of the runs."""
    names = list(slots or map(str, range(len(stretches))))
    spans = [Span(name, *where) for name, where in zip(names, stretches, strict=True)]
    message = "" if latest.routine else bare(latest.request)
    trigger = latest.routine or trigger_of(Example(message, spans))
    if trigger is None or len(spans) > MAX_SLOTS:
        return None
    lessons = [_lesson(latest, {span.slot: message[span.start : span.end] for span in spans})]
    matcher = Matcher([Signature("", (trigger,), dict.fromkeys(names, Slot("quoted")))])
    for run in others:
        readings = [m.values for m in matcher.readings(run.request, World())] if spans else [{}]
        traced = (r for r in readings if all(find(v, arguments_of(run)) for v in r.values()))
        if (values := next(traced, None)) is None:
            return None
        lessons.append(_lesson(run, values))
    steps, picks = _trace(lessons)
    outline = Procedure(
        trigger=trigger,
        for_job=bool(latest.routine),
        slots=dict(slots or dict.fromkeys(names, Slot("seen"))),
        steps=steps,
        picks=picks,
        example=latest.request,
        example_values=lessons[0].values,
    )
    used = {name.lstrip("#") for step in steps for name in holes(text_of(step.arguments))}
    if used.issuperset(names) and all(_takes(outline, lesson) for lesson in lessons):
        return Pattern(outline, lessons)
    return None


def fit(procedure: Procedure, run: Run) -> Lesson | None:
    """The phrasing and the values with which a procedure makes the very calls of a run."""
    if run.path != procedure.path or len(run.request) > MAX_REQUEST:
        return None
    if parameters_of(procedure.steps) != parameters_of(run.steps):
        return None
    message, used = bare(run.request), arguments_of(run)
    stretches = [(a, b) for a, b in phrases(message) if find(message[a:b], used)]
    options = dict.fromkeys(procedure.slots, stretches)
    for (place, key), name in procedure.asked_for().items():
        value = fold(str(run.steps[place].arguments.get(key)))
        options[name] = [(a, b) for a, b in stretches if fold(message[a:b]) == value]
    for guess in itertools.islice(itertools.product(*options.values()), MAX_GUESSES):
        spans = [Span(name, *where) for name, where in zip(options, guess, strict=True)]
        trigger = trigger_of(Example(message, spans))
        lesson = _lesson(run, {span.slot: message[span.start : span.end] for span in spans})
        if trigger and _takes(procedure, lesson):
            # Of two equal values, nothing says which stands for which slot.
            distinct = len({fold(value) for value in lesson.values.values()}) == len(spans)
            safe = distinct and procedure.may_be_asked_as(trigger)
            return replace(lesson, phrasing=trigger) if safe else None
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
    return trigger if trigger and related and procedure.may_be_asked_as(trigger) else None


def parameters_of(steps: Sequence[Step | Called]) -> list[set[str]]:
    """Calls that name other parameters are other calls, which is quick to see."""
    named = (step.arguments.items() for step in steps if step.tool != SHELL)
    return [{name for name, value in each if value is not None} for each in named]


def arguments_of(run: Run, only: int | None = None) -> str:
    steps = run.steps if only is None else run.steps[only : only + 1]
    lines = "\n".join(text_of(step.arguments) for step in steps).splitlines()
    return "\n".join(f"{line}\n{unquote_plus(line)}" if is_url(line) else line for line in lines)


def _lesson(run: Run, values: Mapping[str, str]) -> Lesson:
    """The agent may have put right the case of a value, and its spelling is the one that works."""
    used = arguments_of(run)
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
        for pick, found in picks_for(lessons, place, functools.partial(arguments_of, only=place)):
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
