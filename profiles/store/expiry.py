"""Deletion of old rows in batches, so that no turn waits long for the database."""

from collections.abc import AsyncIterator

from profiles.store.database import Database

BATCH = 200  # rows in one query or transaction, which every turn has to wait for


async def delete(db: Database, table: str, key: str, expired: str, before: float) -> None:
    """`expired` is a condition on a row, in which $1 is the time `before`."""
    async for span in spans(db, table, key, expired, before):
        await db.execute(f"DELETE FROM {table} WHERE {expired} AND {key} BETWEEN $2 AND $3", *span)


async def spans(
    db: Database, table: str, key: str, expired: str, before: float
) -> AsyncIterator[tuple[float, object, object]]:
    """The time, and the first and last key of each batch in which something has expired."""
    after: object = 0 if key == "id" else ""
    query = f"SELECT {key}, {expired} FROM {table} WHERE {key} > $2 ORDER BY {key} LIMIT $3"
    while rows := await db.all(query, before, after, BATCH):
        after = rows[-1][0]
        if any(row[1] for row in rows):
            yield before, rows[0][0], after
