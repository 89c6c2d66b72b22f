"""The inbox as erasure and merging see it. The rest is in gateway/inbound/inbox.py."""

from collections.abc import Container

from profiles.store.database import Queries, Transaction


async def has_open(
    db: Queries, profile: str, accounts: Container[tuple[str, str]], asking: int
) -> bool:
    """Whether a message waits in one of the profile's chats, or is from one of the accounts.

    What waits in line behind the message `asking` cannot start before it, and does not count.
    """
    rows = await db.all(
        """SELECT platform, user_id, address IN (
               SELECT address FROM conversations WHERE profile = $2
           ) FROM inbox WHERE state = 'open' AND (address, urgent) NOT IN (
               SELECT address, urgent FROM inbox WHERE id = $1
           )""",
        asking,
        profile,
    )
    return any(row[2] or (row[0], row[1]) in accounts for row in rows)


async def erase_quarantined(tx: Transaction, platform: str, user: str) -> None:
    await tx.execute(
        """UPDATE inbox SET state = 'done', message = NULL
           WHERE state = 'set aside' AND platform = $1 AND user_id = $2""",
        platform,
        user,
    )
