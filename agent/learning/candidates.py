"""Putting a pattern's steps and a draft of its reply together, with the checks that they need."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from agent.learning.alignment import aligned_reply, known
from agent.learning.followups import constants
from agent.learning.procedure import Procedure, Step, text_of
from agent.learning.results import (
    Expect,
    Pick,
    Stop,
    body,
    digest,
    format_of,
    is_cut_off,
    is_empty,
    lines_of,
)
from agent.learning.runs import Lesson
from agent.learning.text import NUMBER, abstract, facts, fixed, words
from agent.learning.tracing import Pattern
from agent.tool import Effect

MAX_MARKS = 12
FEW_WORDS = 60
MAX_NAME = 40


@dataclass(frozen=True)
class Draft:
    name: str = ""
    description: str = ""
    reply: str = ""
    picks: Mapping[str, Pick] = field(default_factory=dict)
    verbatim: bool = False
    judge: str | None = None
    keep: Mapping[int, str] = field(default_factory=dict)  # by step, counted from 1


@dataclass(frozen=True)
class Evidence:
    pattern: Pattern
    hidden: Lesson  # from the drafter, and from the alignment
    shown: list[Lesson]
    if_empty: str

    @property
    def full(self) -> list[Lesson]:
        return [self.hidden, *self.shown]


def sort_evidence(pattern: Pattern) -> Evidence | None:
    """None while too few of the runs have had results to learn from."""
    lessons, reads = pattern.lessons, pattern.outline.steps[-1].effect is Effect.READ
    empty = [each for each in lessons if reads and is_empty(each.run.steps[-1].result)]
    full = [each for each in lessons if each not in empty]
    if len(full) < 2:
        return None
    replies = {abstract(each.run.reply, known(each)) for each in empty}
    if len(replies) > 1 or len(empty) < 2:  # an empty result is then left to the agent
        return Evidence(replace(pattern, lessons=full), full[0], full[1:], "")
    return Evidence(pattern, full[0], full[1:], replies.pop())


def aligned(evidence: Evidence) -> Draft | None:
    found = aligned_reply(evidence.shown)
    return found and Draft(reply=found[0], picks=found[1], verbatim=True)


def draws_on_results(evidence: Evidence) -> bool:
    """Whether there is anything for a drafter to explain."""
    runs = [lesson.run for lesson in evidence.full]
    return bool(runs[0].routine) or all(borrowed(lesson) for lesson in evidence.full)


def borrowed(lesson: Lesson) -> set[str | float]:
    """The words and numbers of a reply that its results have and its request lacks."""
    run = lesson.run
    results = facts("\n".join(body(step.result) for step in run.steps))
    return facts(run.reply) & results - facts(run.request)


def assemble(evidence: Evidence, draft: Draft) -> Procedure:
    outline, lessons = evidence.pattern.outline, evidence.full
    runs = [lesson.run for lesson in evidence.pattern.lessons]
    if any(step.untrusted for run in runs for step in run.steps):
        # The drafter has read that text, and its own prose would end up in later prompts.
        draft = replace(draft, name="", description="", judge=draft.judge and "")
    phrase = outline.example if outline.for_job else outline.trigger
    candidate = replace(
        outline,
        name=_slug(draft.name) or _slug(fixed(phrase)) or "procedure",
        description=" ".join((draft.description or phrase).split())[:200],
        picks={name: _typed(pick, lessons) for name, pick in draft.picks.items()} | outline.picks,
        reply=draft.reply,
        verbatim=draft.verbatim,
        if_empty=evidence.if_empty,
        judge=draft.judge,
        repeats=outline.for_job and _repeats(lessons),
        exposed=any(_is_exposed(outline, lesson) for lesson in lessons),
        evidence=tuple(run.key for run in runs),
        usual_calls=statistics.median_low(run.model_calls for run in runs),
        usual_tokens=statistics.median_low(run.tokens for run in runs),
    )
    steps = (
        replace(step, expect=_expect(candidate, n, step, lessons), keep=draft.keep.get(n, ""))
        for n, step in enumerate(outline.steps, 1)
    )
    return replace(candidate, steps=tuple(steps))


def _slug(text: str) -> str:
    slug = "-".join(re.findall(r"[^\W_]+", text.casefold()))
    return slug if len(slug) <= MAX_NAME else slug[:MAX_NAME].rsplit("-", 1)[0]


def _values(pick: Pick, lessons: Sequence[Lesson]) -> list[str]:
    try:
        return [pick.read(each.run.steps[pick.step - 1].result, each.values) for each in lessons]
    except (Stop, KeyError):
        return []  # validation says why


def _typed(pick: Pick, lessons: Sequence[Lesson]) -> Pick:
    numeric = replace(pick, number=True)
    values = _values(numeric, lessons)
    return numeric if values and all(re.fullmatch(NUMBER, each) for each in values) else pick


def _repeats(lessons: Sequence[Lesson]) -> bool:
    results = [[step.result for step in lesson.run.steps] for lesson in lessons]
    unchanged = [each for n, each in enumerate(lessons[:-1]) if results[n] == results[n + 1]]
    return bool(unchanged) and all(map(borrowed, unchanged))


def _is_exposed(outline: Procedure, lesson: Lesson) -> bool:
    untrusted = [place for place, step in enumerate(lesson.run.steps, 1) if step.untrusted]
    if not untrusted:
        return False
    request = lesson.run.request
    until_then = constants(replace(outline, steps=outline.steps[: untrusted[0]]), request)
    return bool(constants(outline, request, untrusted[0]) - until_then)


def _expect(
    candidate: Procedure, number: int, step: Step, lessons: Sequence[Lesson]
) -> Expect | None:
    results = [lesson.run.steps[number - 1].result for lesson in lessons]
    picks = [pick for pick in candidate.picks.values() if pick.step == number]
    if step.effect is not Effect.READ and not picks:
        return None
    if candidate.judge is None and not picks:
        return Expect(digest=digest(results[0]))
    parts = [value for pick in picks if pick.json or pick.line for value in _values(pick, lessons)]
    given = [text_of(lesson.run.steps[number - 1].arguments) for lesson in lessons]
    common = set.intersection(*(words(body(result)) for result in results))
    common -= words("\n".join([*parts, *given]))
    needed = set[str]()
    if candidate.judge is None and parts:
        # Fixed words such as "passed" may rest on whatever the results have always said.
        needed = common if len(common) <= FEW_WORDS else common & words(fixed(candidate.reply))
    sizes = {len(lines_of(result)) for result in results}
    counted = len(sizes) == 1 and any(pick.line for pick in picks)
    return Expect(
        format=format_of(results[0]),
        complete=not any(map(is_cut_off, results)) or candidate.judge is None,
        marks=tuple(sorted(common - needed, key=lambda word: (-len(word), word))[:MAX_MARKS]),
        words=tuple(sorted(needed)),
        lines=sizes.pop() if counted else None,
    )
