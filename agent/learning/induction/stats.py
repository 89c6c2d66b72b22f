"""The stats of one record: whether its reads were useful, what that saved, and its findings."""

from collections.abc import Sequence
from typing import Literal

from agent.context.tokens import tokens
from agent.learning.induction.survey import survey
from agent.learning.procedure import findings, runs, savings
from agent.learning.procedure.model import text_of
from agent.learning.procedure.results import body, digest
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.savings import Saving
from agent.learning.procedure.store import ProcedureEditor
from agent.learning.procedure.templates import terms
from agent.learning.procedure.version import Version
from agent.records import SCAFFOLDING
from profiles.base.threads import in_background
from profiles.store.database import Database, Row

# What became of a procedure's reads. Discarded: the agent made other calls in their place.
Verdict = Literal["stored reply", "useful", "unused", "discarded"]


async def count_run(db: Database, run: RecordedRun) -> Row | None:
    """Returns its record with the verdict on its reads, or None if that has been erased."""
    found, verdict = await survey(db, run), await in_background(_judge_reads, run)
    detail = run.detail | {"wasted": verdict in ("unused", "discarded")}
    async with db.transaction(run.profile) as tx:
        if (counted := await runs.mark_counted(tx, run, detail)) is None:
            return None
        for finding in found:
            await findings.save(tx, run.profile, finding, run.context.at)
        store = ProcedureEditor(tx, run.profile)
        if version := await store.get(run.version):
            _count(version, run, verdict)
            await store.save(version)
            saving = _saving(version, run, verdict)
            await savings.add(tx, run.profile, run.context.at, version.procedure.name, saving)
    return counted


def _judge_reads(run: RecordedRun) -> Verdict | None:
    if run.route == "match":
        return "stored reply"
    if run.route != "reads" or not (steps := run.detail.get("steps")):
        return None
    ours, later = run.calls[:steps], [c for c in run.calls[steps:] if c.tool not in SCAFFOLDING]
    worked = [call for call in later if not call.failed]
    written = terms("\n".join([run.reply, *(text_of(call.arguments) for call in later)]))
    written -= terms(run.request)
    if written & _terms(ours) - _terms(worked):
        return "useful"
    if {c.tool for c in ours} & {c.tool for c in worked} or written & _terms(worked):
        retried = any(a.failed and a.arguments == b.arguments for a in ours for b in worked)
        return "unused" if retried else "discarded"
    return "useful" if run.detail["known"] else "unused"


def _terms(calls: Sequence[RecordedCall]) -> set[str | float]:
    return terms("\n".join(body(call.result) for call in calls if not call.failed))


def _count(version: Version, run: RecordedRun, verdict: Verdict | None) -> None:
    stats = version.stats
    stats.last_was_stored, stats.why_not_stored = run.route == "match", run.detail.get("why", "")
    if run.fault:
        stats.failed_checks += 1
        version.suspend(run.fault)
    if verdict in ("stored reply", "useful"):
        stats.answers += 1
        stats.reads_first += verdict == "useful"
    elif verdict:
        stats.wasted += 1
        if not run.detail["known"]:
            version.add_miss(run.request)
    if verdict not in (None, "unused"):
        version.count_use(kept=verdict != "discarded")
    if (expected := run.detail.get("audited")) and run.outcome != "failure":
        stats.audits += 1
        stats.disagreements += expected != digest(run.reply)


def _saving(version: Version, run: RecordedRun, verdict: Verdict | None) -> Saving:
    procedure, calls = version.procedure, run.model_calls
    if verdict == "stored reply":
        return Saving(1, procedure.usual_calls, procedure.usual_tokens)
    reads = run.calls[: run.detail["steps"]] if verdict else ()
    size = sum(tokens(call.result + text_of(call.arguments)) for call in reads)
    if verdict != "useful":  # each of the turn's requests carried the reads
        return Saving(spent_tokens=size * calls)
    # If the agent needed another round anyway, the reads could have joined it, and saved none.
    skipped, each = max(procedure.usual_calls - calls, 0), run.tokens // max(calls, 1) - size
    return Saving(1, calls + skipped, run.tokens + skipped * max(each, 0), calls, run.tokens)
