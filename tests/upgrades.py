"""Putting a home's database back to what an earlier version had."""

from tests.bot import database_in


async def without_audiences(home):
    """The next start applies that migration again."""
    async with database_in(home) as db, db.transaction() as tx:
        await tx.execute("DROP TABLE audiences")
        await tx.execute("DROP TABLE private_threads")
        await tx.execute("ALTER TABLE outbox DROP COLUMN sender")
        await tx.execute("DELETE FROM migrations WHERE number = 20")
