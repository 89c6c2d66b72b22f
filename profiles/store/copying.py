"""Copying every table to an empty database, from SQLite to PostgreSQL or the other way."""

from collections.abc import AsyncIterator, Mapping

from profiles.store import catalogue, schema
from profiles.store.database import MAX_UNSENT, Queries, Row, Transaction, places


async def copy_tables(source: Queries, tx: Transaction) -> dict[str, int]:
    """At the source's own schema, which is upgraded when it is next opened. Counts the rows."""
    scripts = schema.numbered(schema.MIGRATIONS.glob("*.sql"))
    applied = {row[0] for row in await source.all("SELECT number FROM migrations")}
    schema.refuse_newer(applied, scripts)
    await schema.apply(tx, {number: scripts[number] for number in applied})
    if tx.dialect == "sqlite":
        await tx.execute("PRAGMA defer_foreign_keys = ON")
    # A table that only one side has is derived from the others, as a search index is.
    theirs, ours = await catalogue.tables(source), await catalogue.tables(tx)
    return {
        table: await _copy_table(source, tx, table, columns)
        for table, columns in ours.items()
        if table in theirs and table != "migrations"
    }


async def _copy_table(
    source: Queries, tx: Transaction, table: str, columns: Mapping[str, str]
) -> int:
    names, count = ", ".join(f'"{column}"' for column in columns), 0
    page = 1 if "bytea" in columns.values() else MAX_UNSENT  # a row may hold a whole file
    await tx.execute(f'DELETE FROM "{table}"')  # whatever a migration put there
    async for rows in _pages(source, table, names, page):
        for row in rows:
            values = (catalogue.typed(row[column], kind) for column, kind in columns.items())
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
    following = f'SELECT rowid, {names} FROM "{table}" WHERE rowid > $1 ORDER BY rowid LIMIT $2'
    after = -(2**63)
    while rows := await source.all(following, after, size):
        yield rows
        after = rows[-1][0]
