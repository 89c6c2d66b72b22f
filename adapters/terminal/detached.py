"""Parking of the messages for a detached conversation, so that they hold up no others.

The outbox keeps order by chat, and all of a profile's conversations here are one chat. So the
rows of one whose client is away move to a chat of their own, `profile/thread`, and are delivered
from there when it comes back.
"""

from dataclasses import replace

from profiles.people.identity import Address
from profiles.store.database import Database
from profiles.store.outbox import outbox_topic

RETRY_SECONDS = 0.001  # a stated wait, since the courier takes a retry without one for an outage

_OWED = "platform = $1 AND chat = $2 AND thread = $3 AND state IN ('pending', 'sending')"


def destination(address: Address) -> Address:
    return replace(address, chat=address.chat.partition("/")[0])


async def park_if_blocking(db: Database, address: Address, *, blocking: bool) -> bool:
    """Move the conversation's rows aside if they block others, or if earlier ones wait there."""
    if address != destination(address):
        return False
    platform, thread, parked_chat = (
        address.platform,
        address.thread,
        f"{address.chat}/{address.thread}",
    )
    if not blocking and not await db.one(
        f"SELECT 1 FROM outbox WHERE {_OWED} LIMIT 1", platform, parked_chat, thread
    ):
        return False
    async with db.transaction() as tx:
        await tx.execute(
            f"UPDATE outbox SET chat = $4, state = 'pending' WHERE {_OWED}",
            *(platform, address.chat, thread, parked_chat),
        )
        tx.signal(outbox_topic(platform))
    return True
