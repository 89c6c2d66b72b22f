"""The generations of each group's profile, and who could read the group in each.

A chat is given by its platform and its first id. The rows are in the table `audiences`.
"""

import json
from typing import NamedTuple

from profiles.people.identity import Address
from profiles.store.database import Queries, Row, Transaction


class Generation(NamedTuple):
    """One of the profiles that a group has had."""

    number: int
    readers: set[str]
    in_use: bool


def _generation(row: Row) -> Generation:
    return Generation(row["generation"], set(json.loads(row["readers"])), bool(row["in_use"]))


async def of_chat(db: Queries, platform: str, chat: str) -> list[Generation]:
    """The oldest first."""
    query = "SELECT * FROM audiences WHERE platform = $1 AND chat = $2 ORDER BY generation"
    return [_generation(row) for row in await db.all(query, platform, chat)]


async def in_use(db: Queries, platform: str, chat: str) -> Generation | None:
    query = "SELECT * FROM audiences WHERE platform = $1 AND chat = $2 AND in_use"
    row = await db.one(query, platform, chat)
    return _generation(row) if row else None


async def unchecked_groups(db: Queries) -> list[Address]:
    """The groups whose readers have never been noted."""
    rows = await db.all(
        """SELECT platform, chat FROM chats WHERE NOT private
           EXCEPT SELECT platform, chat FROM audiences"""
    )
    return [Address(row["platform"], row["chat"]) for row in rows]


async def use(tx: Transaction, platform: str, chat: str, number: int, readers: set[str]) -> None:
    await tx.execute(
        "UPDATE audiences SET in_use = FALSE WHERE platform = $1 AND chat = $2", platform, chat
    )
    await tx.execute(
        """INSERT INTO audiences VALUES ($1, $2, $3, $4, TRUE)
           ON CONFLICT (platform, chat, generation) DO UPDATE SET readers = $4, in_use = TRUE""",
        platform,
        chat,
        number,
        json.dumps(sorted(readers)),
    )
