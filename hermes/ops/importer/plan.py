"""The steps of an import, and the record that keeps each from being applied twice."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from hermes.ops.importer.report import ImportReport
from profiles.context import HomeContext
from profiles.home import Home
from profiles.store import schema
from profiles.store.database import Queries, Row, Transaction


@dataclass(frozen=True)
class ImportStep:
    """One change to this home. Planning it changes nothing, so a dry run only skips `apply`."""

    what: str
    key: str
    apply: Callable[[HomeContext, Transaction], Awaitable[object]]


@dataclass(frozen=True)
class ImportPlan:
    """The state that every step is planned from, including what earlier imports brought."""

    home: Home
    report: ImportReport
    now: float
    imported: Mapping[str, Row]

    def earlier(self, key: str) -> Row | None:
        return self.imported.get(_digest(key))

    def is_new(self, key: str) -> bool:
        """Nothing is imported twice, so that changing or deleting it here lasts."""
        self.report.earlier += (known := self.earlier(key) is not None)
        return not known


async def recorded(db: Queries) -> dict[str, Row]:
    """What earlier imports brought. A dry run may meet a database from before the table."""
    if "imported" not in await schema.tables(db):
        return {}
    return {row["item"]: row for row in await db.all("SELECT * FROM imported")}


async def record(tx: Transaction, key: str) -> None:
    await tx.execute("INSERT INTO imported (item) VALUES ($1) ON CONFLICT DO NOTHING", _digest(key))


async def record_progress(tx: Transaction, key: str, session: int | None, reached: int) -> None:
    await tx.execute(
        """INSERT INTO imported (item, session, reached) VALUES ($1, $2, $3)
           ON CONFLICT (item) DO UPDATE SET session = $2, reached = $3""",
        _digest(key),
        session,
        reached,
    )


def _digest(key: str) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()
