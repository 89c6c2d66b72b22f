"""A home's database as an earlier version had it."""

import pytest

from profiles.store import schema
from profiles.store.database import places
from tests.bot import database_in


async def store_at(migration, home, tables):
    """Make the database as it was at that migration, with these rows for each table."""
    every = schema.numbered(schema.MIGRATIONS.glob("*.sql"))
    earlier = {number: path for number, path in every.items() if number <= migration}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "numbered", lambda _: earlier)
        async with database_in(home) as db:
            for table, rows in tables.items():
                for row in rows:
                    statement = (
                        f"INSERT INTO {table} ({', '.join(row)}) VALUES ({places(len(row))})"
                    )
                    await db.execute(statement, *row.values())


async def without_audiences(home):
    """The next start applies that migration again."""
    async with database_in(home) as db, db.transaction() as tx:
        await tx.execute("DROP TABLE audiences")
        await tx.execute("DROP TABLE private_threads")
        await tx.execute("ALTER TABLE outbox DROP COLUMN sender")
        await tx.execute("DELETE FROM migrations WHERE number = 20")
