"""Opening a home's database at the current schema, through the numbered migrations."""

import contextlib
import sqlite3
from collections.abc import AsyncIterator, Iterable, Iterator
from pathlib import Path

from profiles.errors import HermesError
from profiles.home import Home
from profiles.store.database import Database, connect

MIGRATIONS = Path(__file__).with_name("migrations")


@contextlib.asynccontextmanager
async def open_database(home: Home) -> AsyncIterator[Database]:
    home.create()
    async with connect(home.database) as db:
        await migrate(db, MIGRATIONS.glob("*.sql"))
        yield db


async def migrate(db: Database, migrations: Iterable[Path]) -> None:
    """Apply every missing migration, or none of them."""
    scripts = {int(path.name.partition("_")[0]): path for path in migrations}
    async with db.transaction() as tx:
        await tx.execute("CREATE TABLE IF NOT EXISTS migrations (number INTEGER PRIMARY KEY)")
        applied = {row[0] for row in await tx.all("SELECT number FROM migrations")}
        if applied - scripts.keys():
            raise HermesError(
                f"This home's database has schema {max(applied)}, and this version of Hermes "
                f"Gateway knows only up to {max(scripts)}. Upgrade it; nothing was changed."
            )
        for number in sorted(scripts.keys() - applied):
            for statement in _statements(scripts[number].read_text(encoding="utf-8")):
                await tx.execute(statement)
            await tx.execute("INSERT INTO migrations (number) VALUES ($1)", number)


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit the transaction that makes a migration all-or-nothing.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
