"""Keeping track of previews, so that none outlives its turn, even across a crash."""

import uuid

from profiles.people.identity import Address
from profiles.store.database import Database, Transaction
from profiles.store.outbox import outbox_topic


async def remember(db: Database, address: Address, message_id: str) -> None:
    await db.execute(
        "INSERT INTO previews (platform, address, message_id) VALUES ($1, $2, $3)",
        *(address.platform, str(address), message_id),
    )


async def retract(tx: Transaction, address: Address, message_id: str, now: float) -> None:
    """Queue its deletion, behind whatever the chat is already owed."""
    await tx.execute(
        "DELETE FROM previews WHERE address = $1 AND message_id = $2", str(address), message_id
    )
    await tx.execute(
        """INSERT INTO outbox (key, platform, chat, thread, purpose, text, queued_at)
           VALUES ($1, $2, $3, $4, 'retraction', $5, $6)""",
        *(uuid.uuid4().hex, address.platform, address.chat, address.thread, message_id, now),
    )
    tx.signal(outbox_topic(address.platform))


async def retract_all(tx: Transaction, platform: str, now: float) -> None:
    for row in await tx.all("SELECT * FROM previews WHERE platform = $1", platform):
        await retract(tx, Address.parse(row["address"]), row["message_id"], now)
