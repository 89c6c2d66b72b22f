"""The database at one instant, as a new SQLite file, whatever is written meanwhile."""

import asyncio
import contextlib
import sqlite3
from pathlib import Path

from pydantic import SecretStr

from profiles.errors import HermesError
from profiles.home import Home
from profiles.store import catalogue, schema
from profiles.store.database import BUSY_SECONDS, MAX_UNSENT, Queries, Transaction, connect, places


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
    with contextlib.closing(sqlite3.connect(address, BUSY_SECONDS, uri=True)) as live:
        live.execute("VACUUM INTO ?", (str(target),))
    with contextlib.closing(sqlite3.connect(target)) as copy:
        if (verdict := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)


async def _from_postgres(source: Queries, target: Path) -> None:
    await source.all("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    applied = {row[0] for row in await source.all("SELECT number FROM migrations")}
    scripts = schema.numbered(schema.MIGRATIONS.glob("*.sql"))
    async with connect(target) as db, db.transaction() as tx:
        await schema.apply(tx, {number: scripts[number] for number in applied})
        await tx.execute("PRAGMA defer_foreign_keys = ON")
        # A table that only one side has is derived from the others, as a search index is.
        theirs = await catalogue.tables(source)
        for table, columns in (await catalogue.tables(tx)).items():
            if table in theirs and table != "migrations":
                await _copy_table(source, tx, table, columns)
        await _copy_counters(source, tx)


async def _copy_table(
    source: Queries, tx: Transaction, table: str, columns: dict[str, str]
) -> None:
    names = ", ".join(f'"{column}"' for column in columns)
    page = 1 if "bytea" in columns.values() else MAX_UNSENT  # a row may hold a whole file
    await tx.execute(f'DELETE FROM "{table}"')  # whatever a migration put there
    await source.all(f'DECLARE "{table}" NO SCROLL CURSOR FOR SELECT {names} FROM "{table}"')
    while rows := await source.all(f'FETCH {page} FROM "{table}"'):
        for row in rows:
            values = (row[column] for column in columns)
            await tx.execute(
                f'INSERT INTO "{table}" ({names}) VALUES ({places(len(columns))})', *values
            )
        await tx.all("SELECT 1")  # sends the page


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
