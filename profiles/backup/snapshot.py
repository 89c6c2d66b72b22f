"""The database at one instant, as a new SQLite file, whatever is written meanwhile."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

from pydantic import SecretStr

from profiles.errors import HermesError
from profiles.home import Home
from profiles.store import schema
from profiles.store.copying import copy_tables
from profiles.store.database import BUSY_SECONDS, Queries, Transaction, connect


async def snapshot(home: Home, url: SecretStr | None, target: Path) -> None:
    async with schema.as_it_is(home, url) as source:
        if source is None:
            raise HermesError(f"{home.root} has never been used. Check HERMES_HOME.")
        await schema.is_current(source)  # which refuses a newer schema
        if source.dialect == "postgres":
            return await _from_postgres(source, target)
    try:
        await asyncio.to_thread(_from_sqlite, home.database, target)
    except sqlite3.DatabaseError as error:
        raise HermesError(
            f"Cannot copy {home.database}: {error}. Check the disk space, and run `hermes doctor`."
        ) from error


def _from_sqlite(source: Path, target: Path) -> None:
    address = f"{source.as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(address, timeout=BUSY_SECONDS, uri=True)) as live:
        live.execute("VACUUM INTO ?", (str(target),))
    with contextlib.closing(sqlite3.connect(target)) as copy:
        if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)


async def _from_postgres(source: Queries, target: Path) -> None:
    await source.all("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    async with connect(target) as db, db.transaction() as tx:
        await copy_tables(source, tx)
        await _copy_counters(source, tx)


async def _copy_counters(source: Queries, tx: Transaction) -> None:
    """An id is never used twice, even if its row is gone, since runs are named by it."""
    await tx.execute("DELETE FROM sqlite_sequence")
    for row in await source.all(
        """SELECT relname, pg_sequence_last_value(pg_get_serial_sequence(relname::text, attname))
           FROM pg_class JOIN pg_attribute ON attrelid = oid
           WHERE attidentity <> '' AND attname = 'id'
             AND relnamespace = current_schema()::regnamespace"""
    ):
        await tx.execute("INSERT INTO sqlite_sequence VALUES ($1, $2)", row[0], row[1] or 0)
