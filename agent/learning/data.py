"""Learning's tables in a profile's lifecycle: expiry, merges and erased runs.

The daily expiry must not load the rest of learning, so that is imported where it is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from agent.learning.procedure import findings, savings
from agent.records import LEARNED_TOPIC
from profiles.context import HomeContext
from profiles.data import ProfileData
from profiles.store.database import Row, Transaction


@dataclass(frozen=True)
class LearningData(ProfileData):
    """The tables `procedures`, `procedure_approvals`, `findings` and `savings`."""

    ctx: HomeContext

    async def expire(self, before: float) -> None:
        async with self.ctx.db.transaction("(expiry)") as tx:
            await findings.expire(tx, before)
            tx.signal(LEARNED_TOPIC)  # routing also holds what it read from the expired records

    async def before_merge(self, tx: Transaction, source: str, target: str) -> None:
        from agent.learning.procedure.store import ProcedureEditor

        await savings.merge(tx, source, target)
        await ProcedureEditor(tx, source).retire_name_clashes(target)

    async def forget_runs(self, tx: Transaction, profile: str, records: Sequence[Row]) -> None:
        from agent.learning.erasure import unlearn

        await unlearn(tx, profile, records)
