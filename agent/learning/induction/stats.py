"""Counting a record once: whether its reads were of use, what that saved, and its findings."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from agent.context.tokens import tokens
from agent.learning.induction import survey
from agent.learning.procedure import findings, promotion, runs, savings
from agent.learning.procedure.model import text_of
from agent.learning.procedure.results import body, digest
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.savings import NOTHING, Cost
from agent.learning.procedure.store import Version, changing
from agent.learning.procedure.templates import terms
from agent.records import SCAFFOLDING
from profiles.base.threads import in_background
from profiles.store.database import Database, Row, Transaction

SURVEYED = 200


@dataclass(frozen=True)
class Use:
    """The verdict on one run's reads."""

    wasted: bool
    discarded: bool  # the agent made other calls in their place
    avoided: Cost
    spent: Cost


async def count(db: Database, record: Row, zone: tzinfo) -> Row | None:
    """Returns the record with the verdict on its reads, or None if it has been erased."""
    run, detail, profile = (
        RecordedRun.of(record, zone),
        json.loads(record["detail"]),
        record["profile"],
    )
    found, use = await _survey(db, profile, run), None
    if record["route"] == "reads" and detail.get("steps"):
        use = await in_background(
            _use_of, run, detail["steps"], detail["known"], detail["usual_calls"]
        )
        detail["wasted"] = use.wasted
    async with db.transaction() as tx:
        if counted := await runs.mark_counted(tx, profile, run.id, detail):
            for finding in found:
                await findings.save(tx, profile, finding, run.context.at)
            async with changing(tx, profile, record["procedure"]) as version:
                if version:
                    await _count_route(tx, version, record, run, detail, use)
    return counted


async def _count_route(
    tx: Transaction,
    version: Version,
    record: Row,
    run: RecordedRun,
    detail: dict[str, Any],
    use: Use | None,
) -> None:
    procedure, stored = version.procedure, record["route"] == "match"
    avoided, spent = (use.avoided, use.spent) if use else (NOTHING, NOTHING)
    if stored:
        avoided = Cost(procedure.usual_calls, procedure.usual_tokens)
    version.stats.last_was_stored, version.stats.why_not_stored = stored, detail.get("why", "")
    if record["fault"]:
        promotion.note_fault(version, record["fault"])
    if answered := stored or bool(use and not use.wasted):
        promotion.note_answer(version, stored=stored)
    elif use:
        guessed = None if detail["known"] else run.request
        promotion.note_waste(version, guessed, discarded=use.discarded)
    if (expected := detail.get("audited")) and run.outcome != "failure":
        version.stats.audits += 1
        version.stats.disagreements += expected != digest(run.reply)
    key = record["profile"], run.context.at, procedure.name
    await savings.count(tx, *key, spent=spent, avoided=avoided, answers=int(answered))


async def _survey(
    db: Database, profile: str, latest: RecordedRun
) -> list[findings.LearningFinding]:
    if not any(call.failed or call.seconds >= survey.SLOW_SECONDS for call in latest.calls):
        return []
    records = await runs.with_calls(db, profile, latest.id, SURVEYED)

    def search() -> list[findings.LearningFinding]:
        recent = [RecordedRun.of(record, latest.context.zone) for record in records]
        return [*survey.recurring_errors(latest, recent), *survey.slowdowns(latest, recent)]

    return await in_background(search)


def _use_of(run: RecordedRun, steps: int, known: bool, usual_calls: int) -> Use:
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
    skipped = max(usual_calls - run.model_calls, 0)
    each = max(run.tokens // max(run.model_calls, 1) - size, 0)
    avoided = Cost(run.model_calls + skipped, run.tokens + skipped * each)
    return Use(False, False, avoided, Cost(run.model_calls, run.tokens))


def _terms(calls: Sequence[RecordedCall]) -> set[str | float]:
    return terms("\n".join(body(call.result) for call in calls if not call.failed))
