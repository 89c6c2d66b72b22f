"""The chats that the bot has seen, and who was in them."""

from profiles.people.identity import Address
from profiles.store.database import Queries, Transaction


async def note_sighting(
    tx: Transaction, address: Address, *, user: str, name: str, private: bool, title: str, at: float
) -> None:
    platform, chat = address.platform, address.chat
    await tx.execute(
        """INSERT INTO accounts (platform, user_id, name, direct_chat) VALUES ($1, $2, $3, $4)
           ON CONFLICT (platform, user_id) DO UPDATE
           SET name = $3, direct_chat = COALESCE($4, accounts.direct_chat)""",
        *(platform, user, name, chat if private else None),
    )
    await tx.execute(
        """INSERT INTO chats (platform, chat, private, title) VALUES ($1, $2, $3, $4)
           ON CONFLICT (platform, chat) DO UPDATE SET title = $4 WHERE $4 <> ''""",
        *(platform, chat, private, title),
    )
    await tx.execute(
        """INSERT INTO sightings (platform, user_id, chat, thread, seen_at)
           VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (platform, user_id, chat, thread) DO UPDATE SET seen_at = $5""",
        *(platform, user, chat, address.thread, at),
    )


async def join_thread(tx: Transaction, address: Address) -> None:
    await tx.execute("INSERT INTO joined_threads VALUES ($1) ON CONFLICT DO NOTHING", str(address))


async def note_private_thread(tx: Transaction, address: Address, *, checked: bool = True) -> None:
    await tx.execute(
        "INSERT INTO private_threads VALUES ($1, $2) ON CONFLICT DO NOTHING", str(address), checked
    )


async def has_joined(db: Queries, address: Address) -> bool:
    return bool(await db.one("SELECT 1 FROM joined_threads WHERE address = $1", str(address)))
