"""The tests that a candidate must pass on recorded runs. Each raises Refused, with the reason.

They prove that it agrees with what was recorded, not that what was recorded was right.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from agent.learning import shell
from agent.learning.followups import constants
from agent.learning.interpreter import Execution
from agent.learning.procedure import SHELL, Procedure, text_of
from agent.learning.replay import compare, replay
from agent.learning.results import Stop, is_cut_off, is_empty
from agent.learning.runs import Lesson, Run
from agent.learning.slots import World, fold
from agent.learning.text import (
    counts_from_today,
    find,
    fixed,
    has_a_condition,
    holes,
    names_a_day,
    numbers,
    words,
)
from agent.learning.triggers import Matcher, Signature, bare
from agent.tool import Effect
from profiles.identity import Address
from profiles.secrets.redaction import REDACTED

NEVER_LEARNED = frozenset({"clarify", "delegate_task"})
PASSAGE_WORDS = 5
_LITERAL = re.compile(r"'[^']*'|`[^`]*`")
_LINK = re.compile(r"[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b|(?<!\S)/\w+", re.IGNORECASE)
_SHIFTED = str.maketrans("0123456789", "1234567891")


class Refused(Exception):
    """Its text continues "Not learned, because"."""


@dataclass(frozen=True)
class Asked:
    """A request in the profile's history."""

    text: str
    path: str
    served: bool  # by another procedure


def check_steps(
    outline: Procedure, lessons: Sequence[Lesson], redact: Callable[[str], str]
) -> None:
    """What can be said before there is a reply, and so before a draft is paid for."""
    effects = [step.effect is not Effect.READ for step in outline.steps]
    written = "\n".join(text_of(step.arguments) for step in outline.steps)
    if unfit := NEVER_LEARNED.intersection(step.tool for step in outline.steps):
        raise Refused(f"it uses {min(unfit)}")
    if effects != sorted(effects):
        raise Refused("it reads after it has had an effect")
    if REDACTED in written or redact(written) != written:
        raise Refused("a step holds a secret")
    for step in outline.steps:
        if step.tool == SHELL and shell.evaluates_a_hole(step.arguments["command"]):
            raise Refused("a command could run a value as code")
    for lesson in lessons:
        _check_provenance(outline, lesson.run)
        _check_accidents(fixed(written), lesson.run)
    _check_days(outline, written, lessons)
    if any(effects) and _is_conditional(outline):
        raise Refused("it would have its effect whatever the request's condition")


def _is_conditional(procedure: Procedure) -> bool:
    if procedure.for_job:  # in a chat, "when" mostly asks for a time
        return has_a_condition(procedure.example) or bool(find("when", procedure.example))
    return has_a_condition(fixed(procedure.trigger))


def _check_provenance(outline: Procedure, run: Run) -> None:
    for place, (step, called) in enumerate(zip(outline.steps, run.steps, strict=True)):
        names = (name.lstrip("#") for name in holes(text_of(step.arguments)))
        sources = [run.steps[outline.picks[n].step - 1] for n in names if n in outline.picks]
        powerful = step.tool == SHELL or step.effect is not Effect.READ
        if powerful and any(source.untrusted for source in sources):
            raise Refused("untrusted text would steer a command or an effect")
        later = constants(outline, run.request, place + 1)
        later -= constants(_until(outline, place), run.request)
        if called.untrusted and any(find(term, called.result) for term in later):
            raise Refused("a step follows what untrusted text said")


def _until(outline: Procedure, place: int) -> Procedure:
    return replace(outline, steps=outline.steps[: place + 1])


def _check_accidents(text: str, run: Run) -> None:
    then = datetime.fromtimestamp(run.scene.at, run.scene.zone)
    chat = Address.parse(run.scene.address).chat
    accidents = [f"{then:{form}}" for form in ("%Y", "%Y%m%d", "%B", "%A", "%b %-d", "%-d %b")]
    accidents += [f"{then:%H:%M}", *[chat] * bool(re.search(r"\d{4}", chat))]
    frozen = any(find(each, text) and not find(each, run.request) for each in accidents)
    if frozen or any(abs(number - run.scene.at) < 10**7 for number in numbers(text)):
        raise Refused("it holds the date, the time or the chat of one run")


def _check_days(procedure: Procedure, template: str, lessons: Sequence[Lesson]) -> None:
    if not counts_from_today(template):
        return
    if not procedure.for_job and names_a_day(fixed(procedure.trigger)):
        raise Refused("it would count from today to a day that is named")
    if len({lesson.run.scene.values()["today"] for lesson in lessons}) == 1:
        raise Refused("it names a date, and has been seen on one day only")


def check_reply(candidate: Procedure, lessons: Sequence[Lesson]) -> None:
    runs, template = [lesson.run for lesson in lessons], f"{candidate.reply}\n{candidate.if_empty}"
    names = {*candidate.slots, *runs[0].scene.values(), *candidate.picks}
    patterns = " ".join(pick.line for pick in candidate.picks.values())
    if unknown := {*holes(template), *holes(patterns)} - names:
        raise Refused(f"its reply names {min(unknown)}, which is neither a slot nor a pick")
    literals = (found for pick in candidate.picks.values() for found in _LITERAL.findall(pick.json))
    text = " ".join([fixed(template), *literals])
    given = "\n".join([candidate.example, *(text_of(step.arguments) for step in candidate.steps)])
    if set(numbers(text)) - set(numbers(given)):
        raise Refused("its reply would repeat a number that no result supplies")
    if words(fixed(template)).difference(*(words(run.reply) for run in runs), words(given)):
        raise Refused("its reply has words that the agent never used")
    for run in runs:
        _check_accidents(text, run)
        _check_borrowing(text, given, run)
    _check_days(candidate, template, lessons)
    if candidate.judge is None and _is_conditional(candidate):
        raise Refused("the request has a condition, which takes judgement")
    if candidate.judge is not None and not candidate.reads_only and _reads_in_passing(candidate):
        raise Refused("the agent may have judged from a result whether to have its effect")
    uses_a_result = candidate.judge is not None or candidate.picks.keys() & holes(candidate.reply)
    if candidate.reads_only and not uses_a_result:
        raise Refused("its reply takes nothing from the results")


def _reads_in_passing(candidate: Procedure) -> bool:
    """Whether it reads something that no later call takes a value from."""
    names = {name.lstrip("#") for s in candidate.steps for name in holes(text_of(s.arguments))}
    used = {pick.step for name, pick in candidate.picks.items() if name in names}
    return any(s.effect is Effect.READ and n not in used for n, s in enumerate(candidate.steps, 1))


def _check_borrowing(text: str, given: str, run: Run) -> None:
    outside = fold(" ".join(step.result for step in run.steps if step.untrusted))
    pieces = fold(text).split()
    passages = (pieces[n : n + PASSAGE_WORDS] for n in range(len(pieces) - PASSAGE_WORDS + 1))
    linked = any(not find(link, given) for link in _LINK.findall(text))
    if outside and (linked or any(" ".join(passage) in outside for passage in passages)):
        raise Refused("its reply would keep repeating untrusted text")


def check_replay(candidate: Procedure, lessons: Sequence[Lesson]) -> None:
    for lesson in lessons:
        if (verdict := compare(candidate, lesson)).kind != "agrees":
            raise Refused(f"on a recorded run, {verdict.reason}")


def check_mutations(candidate: Procedure, lesson: Lesson) -> None:
    """A changed result must change the outcome, and a broken one must stop it."""
    before = replay(candidate, lesson)
    for place, step in enumerate(candidate.steps):
        if step.effect is not Effect.READ:
            continue
        result = lesson.run.steps[place].result
        taken = [before.values[name] for name, p in candidate.picks.items() if p.step == place + 1]
        if _outcome(candidate, lesson, place, _changed(result, taken)) == _shown(before):
            raise Refused("its reply stays the same when a result changes")
        for broken in _broken(result, may_be_empty=bool(candidate.if_empty)):
            if _outcome(candidate, lesson, place, broken) is not None:
                raise Refused("it does not stop at an empty, failed or incomplete result")


def _changed(result: str, taken: Sequence[str]) -> str:
    changed = result
    for part in {part for value in taken for part in re.findall(r"\w+", value)}:
        changed = changed.replace(part, part.translate(_SHIFTED).swapcase())
    return changed if changed != result else f"{result.translate(_SHIFTED).swapcase()}\nchanged"


def _broken(result: str, *, may_be_empty: bool) -> Iterator[str]:
    if not may_be_empty and not is_empty(result):
        yield "(no output)"
    yield '{"error": "Something went wrong"}'
    yield "502 Bad Gateway"
    if not is_cut_off(result):
        yield f"{result}\n[There is more: continue with offset=2.]"


def _outcome(candidate: Procedure, lesson: Lesson, place: int, result: str) -> object:
    execution = Execution(candidate, lesson.values, lesson.run.scene)
    try:
        for number, (step, called) in enumerate(
            zip(candidate.steps, lesson.run.steps, strict=True)
        ):
            execution.take(step, result if number == place else called.result)
        return _shown(execution)
    except Stop:
        return None


def _shown(execution: Execution) -> object:
    calls = [execution.call(step) for step in execution.procedure.steps]
    return calls, execution.material("") if execution.needs_judging else execution.reply()


def check_routing(candidate: Procedure, history: Sequence[Asked], world: World) -> None:
    """`history` comes latest first. Of a request that was made again, its latest way counts."""
    if candidate.for_job:
        return
    matcher = Matcher([Signature("", (candidate.trigger,), candidate.slots)])
    for asked in {fold(each.text): each for each in reversed(history)}.values():
        if (asked.served or asked.path != candidate.path) and matcher.readings(asked.text, world):
            raise Refused("it would capture a request that was dealt with in another way")
    example = bare(candidate.example)
    if not matcher.match(example, world):
        raise Refused("its own request can be read in two ways")
    misses = (f"do not {example}", f"{example} and delete it", f"{example} or {example}")
    if any(matcher.readings(miss, world) for miss in misses):
        raise Refused("it would match a request that says more")
