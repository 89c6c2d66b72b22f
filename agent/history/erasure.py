"""Erasing an exchange from every table that holds its words."""

import contextlib

from agent import records
from agent.context import checkpoints
from agent.history.store import History
from agent.records import OF_RUN
from profiles.context import HomeContext
from profiles.lifecycle import profile_rows
from profiles.store.database import Database, StoreError, Transaction

FORGOTTEN_TOPIC = "forgotten"


async def forget(
    tx: Transaction, ctx: HomeContext, history: History, session: int, run: str
) -> None:
    """With the attempts that /retry has hidden, which hold copies of their messages."""
    profile = history.profile
    unshown = "".join(
        f" AND run NOT IN (SELECT run FROM ({data.shown_runs}) AS shown WHERE profile = $1)"
        for data in ctx.data
        if data.shown_runs
    )
    await history.undo(tx, session, run)
    for each in await history.erase_undone(tx, session):
        erased = await records.erase(tx, profile, each)
        for data in ctx.data:
            await data.forget_runs(tx, profile, erased)
        await checkpoints.erase_notes(tx, profile, each)
        for statement in (
            f"UPDATE audit SET arguments = '', reason = '' WHERE {OF_RUN}",
            f"DELETE FROM outbox WHERE state = 'dead' AND {OF_RUN}",
            # A delivered row stays, since it shows which of the chat's messages are the bot's.
            f"UPDATE outbox SET text = '', rich = '{{}}' WHERE state = 'delivered' AND {OF_RUN}",
        ):
            await tx.execute(statement, profile, each)
        if erased:  # /search and /sessions may have quoted it since
            await tx.execute(
                f"""UPDATE outbox SET text = '', rich = '{{}}'
                    WHERE profile = $1 AND state = 'delivered' AND queued_at >= $2 {unshown}""",
                profile,
                min(record["started_at"] for record in erased),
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
