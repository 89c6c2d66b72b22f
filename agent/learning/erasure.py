"""Erasure of whatever a profile has learned from runs that it is losing."""

from collections.abc import Sequence
from datetime import UTC

from agent.learning.procedure import findings, store
from agent.learning.procedure.replay import replay
from agent.learning.procedure.runs import RecordedRun
from agent.learning.procedure.store import ProcedureStore, Version, updating
from agent.learning.procedure.templates import wording_of
from agent.learning.routing.hints import error_of
from agent.records import LEARNED_TOPIC
from profiles.store.database import Row, Transaction


async def unlearn(tx: Transaction, profile: str, records: Sequence[Row]) -> None:
    """Delete each procedure that these runs taught. Later runs can teach it again."""
    runs = [RecordedRun.of(record, UTC) for record in records]
    keys = {run.key for run in runs}
    for version in await ProcedureStore(tx, profile).versions():
        if keys.intersection(version.procedure.evidence):
            await store.delete(tx, profile, version.id)
            continue
        async with updating(tx, profile, version.id) as changed:
            if changed:
                for run in runs:
                    _remove_from_stats(changed, run)
    for run in runs:
        await findings.clear(tx, profile, run.request)
        errors = (error_of(c.tool, c.arguments, c.result) for c in run.calls if c.failed)
        for error in filter(None, errors):
            await findings.delete(tx, profile, error)
    tx.signal(LEARNED_TOPIC)


def _remove_from_stats(version: Version, run: RecordedRun) -> None:
    stats, request = version.stats, run.request.casefold()
    stats.misses = [each for each in stats.misses if each != wording_of(run.request, {})]
    stats.confirmed = {
        slot: [value for value in values if value.casefold() not in request]
        for slot, values in stats.confirmed.items()
    }
    example = replay(version.procedure, run)
    # A wording that other runs also used stays, with a lower count.
    wording = example.wording if example else wording_of(run.request, {})
    if wording != version.procedure.trigger and (times := stats.wordings.pop(wording, 0)) > 1:
        stats.wordings[wording] = times - 1
