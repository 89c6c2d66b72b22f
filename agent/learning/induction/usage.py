"""Whether the agent had a use for the reads that came first, and what that saved or cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.context.tokens import tokens
from agent.learning.procedure.model import text_of
from agent.learning.procedure.results import body
from agent.learning.procedure.runs import RecordedCall, Run
from agent.learning.procedure.savings import NOTHING, Cost
from agent.learning.procedure.templates import terms
from agent.records import SCAFFOLDING


@dataclass(frozen=True)
class Use:
    """The verdict on one run's reads."""

    wasted: bool
    discarded: bool  # the agent made other calls in their place
    avoided: Cost
    spent: Cost


def use_of(run: Run, steps: int, *, known: bool) -> Use:
    """The run's first `steps` calls were a procedure's. `known` is as in RouteMatch."""
    ours, later = run.calls[:steps], [c for c in run.calls[steps:] if c.tool not in SCAFFOLDING]
    worked = [call for call in later if not call.failed]
    written = terms("\n".join([run.reply, *(text_of(call.arguments) for call in later)]))
    written -= terms(run.request)
    from_ours = written & _terms(ours) - _terms(worked)
    replaced = {c.tool for c in ours} & {c.tool for c in worked} or written & _terms(worked)
    retried = any(a.failed and a.arguments == b.arguments for a in ours for b in worked)
    discarded = bool(replaced and not from_ours)
    wasted = discarded or not (known or from_ours)
    size = sum(tokens(call.result + text_of(call.arguments)) for call in ours)
    if wasted:  # each of the turn's requests carried them
        return Use(True, discarded and not retried, NOTHING, Cost(0, size * run.model_calls))
    # A further round of the agent's might have gone beside the reads, and then none was saved.
    skipped = max(len({call.round for call in ours}) - (run.model_calls - 1), 0)
    each = max(run.tokens // max(run.model_calls, 1) - size, 0)
    avoided = Cost(run.model_calls + skipped, run.tokens + skipped * each)
    return Use(False, False, avoided, Cost(run.model_calls, run.tokens))


def _terms(calls: Sequence[RecordedCall]) -> set[str | float]:
    return terms("\n".join(body(call.result) for call in calls if not call.failed))
