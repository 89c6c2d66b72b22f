"""The steps of an import, and the record that keeps each from being taken twice."""

import hashlib
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from hermes.ops.importer.report import Report
from profiles.context import HomeContext
from profiles.home import Home
from profiles.store import schema
from profiles.store.database import Queries, Row, Transaction


@dataclass(frozen=True)
class ImportStep:
    """Working one out changes nothing, which is all that a dry run does."""

    what: str
    key: str
    take: Callable[[HomeContext, Transaction], Awaitable[object]]


@dataclass(frozen=True)
class ImportPlan:
    home: Home
    report: Report
    now: float
    imported: Mapping[str, Row]

    def earlier(self, key: str) -> Row | None:
        return self.imported.get(_digest(key))

    def is_new(self, key: str) -> bool:
        """What came once never comes again, so that changing or deleting it here lasts."""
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
        *(_digest(key), session, reached),
    )


def _digest(key: str) -> str:
    return hashlib.sha256(ascii(key).encode()).hexdigest()
