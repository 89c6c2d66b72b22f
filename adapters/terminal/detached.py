"""Parking of the messages for a detached conversation, so that they hold up no others.

The outbox keeps order by chat, and all of a profile's conversations here are one chat. So the
rows of one whose client is away move to a chat of their own, `profile/thread`, and are delivered
from there when it comes back.
"""

from dataclasses import replace

from profiles.people.identity import Address
from profiles.store import outbox
from profiles.store.database import Database

RETRY_SECONDS = 0.001  # a stated wait, since the courier takes a retry without one for an outage


def destination(address: Address) -> Address:
    return replace(address, chat=address.chat.partition("/")[0])


async def park_if_blocking(db: Database, address: Address, *, blocking: bool) -> bool:
    """Move the conversation's rows aside if they block others, or if earlier ones wait there."""
    if address != destination(address):
        return False
    aside = replace(address, chat=f"{address.chat}/{address.thread}")
    if not blocking and not await outbox.has_queued(db, aside):
        return False
    async with db.transaction() as tx:
        await outbox.move_queued(tx, address, aside.chat)
    return True
