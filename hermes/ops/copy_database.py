"""A copy of every table in an empty database, from SQLite to PostgreSQL or back."""

from collections.abc import AsyncIterator, Mapping

from pydantic import SecretStr

from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.store import postgres_home, schema
from profiles.store.database import MAX_UNSENT, Queries, Row, Transaction, places, read_only


async def move(home: Home, url: SecretStr) -> dict[str, int]:
    """Copy everything or nothing, and count each table's rows. The SQLite file is only read."""
    mark = home.postgres_id_file
    if mark.exists():
        raise HermesError(
            f"This home is on PostgreSQL already. If a move was cut off, or to go back to "
            f"{home.database.name} and lose all that came since, delete {mark}."
        )
    if not home.database.exists():
        raise HermesError(
            f"There is no {home.database} to move. A new home starts on PostgreSQL by itself."
        )
    with home.lock():
        async with schema.connect_postgres(url) as target:
            try:
                async with target.transaction() as tx, read_only(home.database) as source:
                    await _require_empty(tx)
                    await postgres_home.tie(
                        tx, home
                    )  # first, or a command could write during the copy
                    return await _copy(source, tx)
            except BaseException:
                mark.unlink(missing_ok=True)
                raise


async def _require_empty(tx: Transaction) -> None:
    if present := await schema.tables(tx):
        raise HermesError(
            f"The database at HERMES_DATABASE_URL is not empty: it has the table {min(present)}. "
            "Name an empty one; nothing was changed."
        )


async def _copy(source: Queries, tx: Transaction) -> dict[str, int]:
    counts = await copy_tables(source, tx)
    # Not from the highest id that is left: an id is never used twice, since runs are named by it.
    for row in await source.all("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
        await tx.execute(
            """SELECT setval(pg_get_serial_sequence($1::text, attname), $2) FROM pg_attribute
               WHERE attrelid = to_regclass($1::text) AND attidentity <> ''""",
            row["name"],
            row["seq"],
        )
    return counts


async def copy_tables(source: Queries, tx: Transaction) -> dict[str, int]:
    """At the source's own schema, which is upgraded when it is next opened. Counts the rows."""
    scripts = schema.numbered(schema.MIGRATIONS.glob("*.sql"))
    applied = {row[0] for row in await source.all("SELECT number FROM migrations")}
    schema.refuse_newer(applied, scripts)
    await schema.apply(tx, {number: scripts[number] for number in applied})
    if tx.dialect == "sqlite":
        await tx.execute("PRAGMA defer_foreign_keys = ON")
    # A table that only one side has is derived from the others, as a search index is.
    source_tables, target_tables = await schema.tables(source), await schema.tables(tx)
    return {
        table: await _copy_table(source, tx, table, columns)
        for table, columns in target_tables.items()
        if table in source_tables and table != "migrations"
    }


async def _copy_table(
    source: Queries, tx: Transaction, table: str, columns: Mapping[str, str]
) -> int:
    names, count = ", ".join(f'"{column}"' for column in columns), 0
    page = 1 if "bytea" in columns.values() else MAX_UNSENT  # a row may hold a whole file
    await tx.execute(f'DELETE FROM "{table}"')  # whatever a migration put there
    async for rows in _pages(source, table, names, page):
        for row in rows:
            values = (schema.typed(row[column], kind) for column, kind in columns.items())
            await tx.execute(
                f'INSERT INTO "{table}" ({names}) VALUES ({places(len(columns))})', *values
            )
        await tx.all("SELECT 1")  # sends the page
        count += len(rows)
    return count


async def _pages(source: Queries, table: str, names: str, size: int) -> AsyncIterator[list[Row]]:
    if source.dialect == "postgres":
        await source.all(f'DECLARE "{table}" NO SCROLL CURSOR FOR SELECT {names} FROM "{table}"')
        while rows := await source.all(f'FETCH {size} FROM "{table}"'):
            yield rows
        return
    next_page = f'SELECT rowid, {names} FROM "{table}" WHERE rowid > $1 ORDER BY rowid LIMIT $2'
    after = -(2**63)
    while rows := await source.all(next_page, after, size):
        yield rows
        after = rows[-1][0]
