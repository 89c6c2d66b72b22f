"""Running a procedure on what the agent's run recorded, and comparing. It costs no tokens."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote_plus

from agent.learning import shell
from agent.learning.interpreter import Execution, is_url
from agent.learning.procedure import SHELL, Procedure, mapped
from agent.learning.results import Stop
from agent.learning.runs import Lesson
from agent.learning.text import facts, fixed, holes, numbers, ungrouped, words

SPARE_WORDS = 8  # that the agent may add to a short reply, which is then still the same one


@dataclass(frozen=True)
class Verdict:
    """It `differs` if the agent went another way, which proves the procedure neither right nor
    wrong. It `declines` if it stops for a reason that is no fault of its own."""

    kind: Literal["agrees", "differs", "disagrees", "fails", "declines"]
    reason: str = ""
    word_for_word: bool = False


class OtherCalls(Exception):
    pass


def replay(procedure: Procedure, lesson: Lesson) -> Execution:
    """Raises Stop, or OtherCalls if the procedure would not make the run's calls."""
    execution = Execution(procedure, lesson.values, lesson.run.scene)
    if procedure.path != lesson.run.path:
        raise OtherCalls
    for step, called in zip(procedure.steps, lesson.run.steps, strict=True):
        made = execution.call(step).arguments
        if comparable(step.tool, made) != comparable(step.tool, called.arguments):
            raise OtherCalls
        execution.take(step, called.result)
    return execution


def compare(procedure: Procedure, lesson: Lesson) -> Verdict:
    try:
        execution = replay(procedure, lesson)
        if execution.needs_judging:  # its words would cost a call, so only its steps are compared
            execution.material(lesson.run.request)
            return Verdict("agrees")
    except OtherCalls:
        return Verdict("differs", "the agent made other calls")
    except Stop as stop:
        return Verdict("fails" if stop.drift else "declines", str(stop))
    verdict = _compare_replies(execution, lesson.run.request, lesson.run.reply)
    reworded = procedure.verbatim and lesson.phrasing not in ("", procedure.trigger)
    if reworded and verdict.kind == "agrees" and not verdict.word_for_word:
        # The few words that it adds may answer what this phrasing adds.
        return Verdict("differs", "the agent's reply to this phrasing has other words")
    return verdict


def _compare_replies(execution: Execution, request: str, theirs: str) -> Verdict:
    procedure, ours = execution.procedure, execution.reply()
    template = procedure.if_empty if execution.found_nothing else procedure.reply
    if ungrouped(ours).casefold().split() == ungrouped(theirs).casefold().split():
        return Verdict("agrees", word_for_word=True)
    picked = (execution.values[name] for name in holes(template) if name in procedure.picks)
    if not all(facts(value) <= facts(theirs) for value in picked):
        return Verdict("disagrees", "its reply states something that the agent's does not")
    if not set(numbers(theirs)) <= {*numbers(ours), *numbers(request)}:
        return Verdict("disagrees", "the agent's reply has a number that its own lacks")
    shared = set(numbers(ours)) & set(numbers(theirs)) - set(numbers(request))
    if [n for n in numbers(ours) if n in shared] != [n for n in numbers(theirs) if n in shared]:
        return Verdict("differs", "the agent's reply has the numbers in another order")
    if len(words(theirs) - words(ours) - words(request)) > max(SPARE_WORDS, len(words(ours))):
        return Verdict("differs", "the agent's reply says much more")
    if (procedure.verbatim or execution.found_nothing) and words(fixed(template)) - words(theirs):
        return Verdict("differs", "the agent's reply has other words")
    return Verdict("agrees")


def comparable(tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The same for two calls that do the same."""
    if tool == SHELL:
        return {"command": shell.split(str(arguments.get("command")))}
    given = {key: each for key, each in arguments.items() if each is not None}
    plain = mapped(given, lambda leaf: unquote_plus(str(leaf)) if is_url(str(leaf)) else str(leaf))
    return {key: each if isinstance(each, list) else [each] for key, each in plain.items()}
