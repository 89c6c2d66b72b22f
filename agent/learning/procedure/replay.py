"""Replay of a procedure on a recorded run, to see whether it would have made the same calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote_plus

from agent.learning.procedure import shell
from agent.learning.procedure.interpreter import Execution, is_url
from agent.learning.procedure.model import SHELL, Procedure, ProcedureStep, leaves
from agent.learning.procedure.results import ProcedureStopped, body, digest
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.slots import MAX_VALUE
from agent.learning.procedure.templates import (
    find,
    fold,
    share_words,
    to_template,
    wording_of,
    words,
)
from agent.tool import Effect

_FIRST_MARK = 0x10FF00  # characters for private use stand for the slots that have no value yet
_MARK = re.compile("[\U0010ff00-\U0010ff7f]")


@dataclass(frozen=True)
class TrainingExample:
    """A run that made a procedure's calls, with the values that it gave the slots."""

    run: RecordedRun
    values: dict[str, str]
    calls: list[RecordedCall]  # one for each step

    @property
    def wording(self) -> str:
        return self.run.job or wording_of(self.run.request, self.values)

    @property
    def receipt(self) -> str:
        """A digest of the results, which is the same if they differ only by the values."""
        return digest([to_template(body(call.result), self.values) for call in self.calls])

    @property
    def covers_run(self) -> bool:
        """Whether the run made no other call."""
        return len(self.calls) == len(self.run.steps)


def replay(procedure: Procedure, run: RecordedRun) -> TrainingExample | None:
    """None unless the run made each step's call, with values that occur in its request."""
    if not {step.tool for step in procedure.steps} <= {call.tool for call in run.steps}:
        return None
    names = {chr(_FIRST_MARK + n): name for n, name in enumerate(procedure.slots)}
    execution = Execution(procedure, {name: mark for mark, name in names.items()}, run.context)
    remaining, made = list(run.steps), []
    try:
        for step in procedure.steps:
            ours = comparable(step.tool, execution.call(step).arguments)
            fits = (
                (call, found) for call in remaining for found in _bindings(step, ours, call, run)
            )
            if (fit := next(fits, None)) is None:
                return None
            execution.values |= {names[mark]: value for mark, value in fit[1].items()}
            execution.add_result(fit[0].result)
            remaining.remove(fit[0])
            made.append(fit[0])
    except (ProcedureStopped, KeyError):
        return None
    reads = len(procedure.reads)
    if procedure.effects and (remaining or made[reads:] != run.steps[reads:]):
        return None
    return TrainingExample(run, {name: execution.values[name] for name in procedure.slots}, made)


def comparable(tool: str, arguments: Mapping[str, Any]) -> list[tuple[str, str]]:
    """A normal form of the arguments, which is equal for two calls that do the same thing."""
    if tool != SHELL:
        texts = ((path, str(leaf)) for path, leaf in leaves(arguments))
        return [(path, unquote_plus(text) if is_url(text) else text) for path, text in texts]
    given = shell.split(str(arguments.get("command")))
    if given[:1] == ["curl"]:
        given = [unquote_plus(word) for word in shell.curl_words(given)]
    return [(str(place), word) for place, word in enumerate(given)]


def _bindings(
    step: ProcedureStep, ours: Sequence[tuple[str, str]], call: RecordedCall, run: RecordedRun
) -> Iterator[dict[str, str]]:
    theirs = comparable(call.tool, call.arguments) if call.tool == step.tool else None
    if theirs is None or [path for path, _ in ours] != [path for path, _ in theirs]:
        return
    pairs = [
        (mine, text)
        for (path, mine), (_, text) in zip(ours, theirs, strict=True)
        if not (path == "/query" and step.effect is Effect.READ and _is_reworded(mine, text, run))
    ]
    pattern, text = "\0".join(mine for mine, _ in pairs), "\0".join(text for _, text in pairs)
    yield from _unify(pattern, text, run.request)


def _is_reworded(ours: str, theirs: str, run: RecordedRun) -> bool:
    """A model seldom words a search the same way twice, but takes the same words from a request."""
    added = {*words(theirs) - words(ours), *re.findall(r"\d+", theirs)}
    added -= set(re.findall(r"\d+", ours))
    new_subject = not run.job and any(word in fold(run.request) and len(word) > 3 for word in added)
    return share_words(ours, theirs) and not new_subject and not _MARK.search(ours)


def _unify(pattern: str, text: str, request: str) -> Iterator[dict[str, str]]:
    """The values for the marks in `pattern` that make it `text`, each a part of the request."""
    if (mark := _MARK.search(pattern)) is None:
        if pattern == text:
            yield {}
        return
    start, rest = mark.start(), pattern[mark.end() :]
    if text[:start] != pattern[:start]:
        return
    following, folded_request = _MARK.split(rest)[0], request.casefold()
    for end in range(start + 1, min(len(text), start + MAX_VALUE) + 1):
        if (value := text[start:end]).casefold() not in folded_request:
            return
        if text.startswith(following, end) and find(value, request):
            for more in _unify(rest.replace(mark[0], value), text[end:], request):
                yield {mark[0]: value} | more
