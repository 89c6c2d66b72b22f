"""Copies of rows from the database of a replaced home, which may be of another version."""

from collections.abc import Iterable, Mapping
from typing import Any

from profiles.store import schema
from profiles.store.database import Transaction, places


async def copy_rows(
    tx: Transaction, table: str, rows: Iterable[Mapping[str, Any]]
) -> list[int | None]:
    """Add them to a SQLite table. Return their new ids, with None where the key was there."""
    columns, added = (await schema.tables(tx))[table], []
    for row in rows:
        names = [name for name in row if name != "id" and name in columns]
        statement = f"""INSERT INTO {table} ({", ".join(names)}) VALUES ({places(len(names))})
                        ON CONFLICT DO NOTHING RETURNING rowid"""
        added.append(await tx.value(statement, *(row[name] for name in names)))
    return added
