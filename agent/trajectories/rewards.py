"""Five scores from 0 to 1, for reinforcement learning. docs/trajectories.md defines each."""

from collections.abc import Sequence

from agent.learning.procedure.model import text_of
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.templates import terms
from agent.learning.procedure.version import ROLLED_BACK, Version
from agent.records import CORRECTED

FURTHER_CALLS_TO_HALVE = 10


def rewards(run: RecordedRun, version: Version | None) -> dict[str, float]:
    """`version` is the one that the run's record names."""
    scores = {
        "tool_call_accuracy": _share([not call.failed for call in run.calls]),
        "decomposition": _decomposition(run),
        "error_recovery": _error_recovery(run.calls),
        "efficiency": 1 / (1 + max(run.model_calls - 1, 0) / FURTHER_CALLS_TO_HALVE),
        "procedure_usefulness": _usefulness(run, version),
    }
    return {name: round(score, 4) for name, score in scores.items()}


def _share(marks: Sequence[bool]) -> float:
    return sum(marks) / len(marks) if marks else 1.0


def _decomposition(run: RecordedRun) -> float:
    known, marks = terms(run.request), []
    given = [terms(text_of(step.arguments)) for step in run.steps] + [terms(run.reply)]
    for place, step in enumerate(run.steps):
        new = (given[place] | terms(step.result)) - known
        known |= new
        repeats = any(_same(step, old) and step.result == old.result for old in run.steps[:place])
        leads_on = place == len(run.steps) - 1 or any(new & later for later in given[place + 1 :])
        marks.append(leads_on and not repeats)
    return _share(marks) if marks or not any(call.failed for call in run.calls) else 0.0


def _error_recovery(calls: Sequence[RecordedCall]) -> float:
    def recovered(error: RecordedCall, later: Sequence[RecordedCall]) -> bool:
        again = any(each.failed and _same(each, error) for each in later)
        return not again and any(not each.failed for each in later)

    return _share([recovered(c, calls[place:]) for place, c in enumerate(calls, 1) if c.failed])


def _usefulness(run: RecordedRun, version: Version | None) -> float:
    if not version or version.reason in (CORRECTED, ROLLED_BACK):
        return 0.0
    return 1.0 if run.key in version.procedure.evidence else 0.5


def _same(one: RecordedCall, other: RecordedCall) -> bool:
    return (one.tool, one.arguments) == (other.tool, other.arguments)
