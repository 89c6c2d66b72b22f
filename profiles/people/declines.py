"""Declines: whose messages, reminders and pings a person does not want."""

from collections.abc import Collection

from profiles.store.database import Queries, Transaction


async def accounts(db: Queries, person: str) -> set[str]:
    """The accounts that the person has declined."""
    rows = await db.all("SELECT account FROM declines WHERE profile = $1", person)
    return {row["account"] for row in rows}


async def add(tx: Transaction, person: str, senders: Collection[str]) -> None:
    for account in senders:
        await tx.execute(
            "INSERT INTO declines VALUES ($1, $2) ON CONFLICT DO NOTHING", person, account
        )


async def remove(tx: Transaction, person: str, senders: Collection[str]) -> None:
    for account in senders:
        await tx.execute(
            "DELETE FROM declines WHERE profile = $1 AND account = $2", person, account
        )
