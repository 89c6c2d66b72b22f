"""Erasing an exchange from every table that holds its words."""

import contextlib

from agent.history.store import History
from agent.learning.erasure import unlearn
from profiles.lifecycle import profile_rows
from profiles.store.database import Database, StoreError, Transaction

FORGOTTEN_TOPIC = "forgotten"
_OF_RUN = "profile = $1 AND (run = $2 OR run LIKE $2 || '/%')"  # with the runs that it delegated


async def forget(tx: Transaction, history: History, session: int, run: str) -> None:
    """With the attempts that /retry has hidden, which hold copies of their messages."""
    profile = history.profile
    await history.undo(tx, session, run)
    for each in await history.erase_undone(tx, session):
        records = await tx.all(f"DELETE FROM records WHERE {_OF_RUN} RETURNING *", profile, each)
        await unlearn(tx, profile, records)
        for statement in (
            f"DELETE FROM prompt_changes WHERE {_OF_RUN}",
            f"UPDATE audit SET arguments = '', reason = '' WHERE {_OF_RUN}",
            f"DELETE FROM outbox WHERE state = 'dead' AND {_OF_RUN}",
            # A delivered row stays, since it shows which of the chat's messages are the bot's.
            f"UPDATE outbox SET text = '', rich = '{{}}' WHERE state = 'delivered' AND {_OF_RUN}",
        ):
            await tx.execute(statement, profile, each)
        if records:  # /search and /sessions may have quoted it since
            await tx.execute(
                """UPDATE outbox SET text = '', rich = '{}'
                   WHERE profile = $1 AND state = 'delivered' AND queued_at >= $2
                   AND run NOT IN (SELECT run FROM job_runs WHERE profile = $1)""",
                profile,
                min(record["started_at"] for record in records),
            )
    tx.signal(FORGOTTEN_TOPIC)


async def keep_flushing(db: Database) -> None:
    """The write-ahead log would hold the erased words until it is next overwritten."""
    with db.signals.listen(FORGOTTEN_TOPIC) as forgotten:
        while True:
            await forgotten.wait()
            forgotten.clear()
            with contextlib.suppress(StoreError):
                await profile_rows.flush(db)
