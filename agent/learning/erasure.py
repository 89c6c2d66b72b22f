"""Erasure of whatever a profile has learned from runs that it is losing."""

from collections.abc import Sequence
from datetime import UTC

from agent.learning.procedure import findings
from agent.learning.procedure.replay import replay
from agent.learning.procedure.runs import RecordedRun
from agent.learning.procedure.store import ProcedureEditor
from agent.learning.procedure.templates import wording_of
from agent.learning.procedure.version import Version
from agent.learning.routing.hints import error_of
from agent.records import LEARNED_TOPIC
from profiles.store.database import Row, Transaction


async def unlearn(tx: Transaction, profile: str, records: Sequence[Row]) -> None:
    """Delete each procedure that these runs taught. Later runs can teach it again."""
    store, runs = ProcedureEditor(tx, profile), [RecordedRun.of(row, UTC) for row in records]
    for version in await store.versions():
        if any(run.key in version.procedure.evidence for run in runs):
            await store.delete(version)
            continue
        for run in runs:
            _remove_from_stats(version, run)
        await store.save(version)
    for run in runs:
        errors = (error_of(c.tool, c.arguments, c.result) for c in run.calls if c.failed)
        for subject in (findings.subject_of(run.request), *errors):
            await findings.delete(tx, profile, subject)
    tx.signal(LEARNED_TOPIC)


def _remove_from_stats(version: Version, run: RecordedRun) -> None:
    stats, request = version.stats, run.request.casefold()
    version.forget_miss(run.request)
    for slot, values in stats.confirmed.items():
        stats.confirmed[slot] = [value for value in values if value.casefold() not in request]
    example = replay(version.procedure, run)
    # A wording that other runs also used stays, with a lower count.
    wording = example.wording if example else wording_of(run.request, {})
    if wording != version.procedure.trigger and (times := stats.wordings.pop(wording, 0)) > 1:
        stats.wordings[wording] = times - 1
