"""Deleting what is past its time. What is still owed, or needed by a run, never is."""

from collections.abc import AsyncIterator

from agent.records import LEARNED_TOPIC
from agent.safety import links
from gateway.inbound import inbox
from profiles.context import HomeContext
from profiles.store.database import Database
from profiles.store.outbox import DAY

BATCH = 200  # rows in one query or transaction, which every turn has to wait for
FIRST_AFTER_SECONDS = 60  # a start has better things to do

_INBOX = "state <> 'open' AND received_at < $1"
# A resumed run's keys keep it from sending twice, and a job's history shows its deliveries.
_OUTBOX = """state = 'delivered' AND COALESCE(first_tried_at, queued_at) < $1
    AND NOT EXISTS (SELECT 1 FROM journal WHERE journal.run = outbox.run)
    AND NOT EXISTS (SELECT 1 FROM job_runs WHERE job_runs.run = outbox.run)"""


async def expire_daily(ctx: HomeContext) -> None:
    await ctx.clock.sleep(FIRST_AFTER_SECONDS)
    while True:
        await ctx.retry_on_store_error(expire, ctx)
        await ctx.clock.sleep(DAY)


async def expire(ctx: HomeContext) -> None:
    db, kept, now = ctx.db, ctx.settings.retention, ctx.clock.now()
    oldest_record = now - kept.record_days * DAY
    await _expire_inbox(db, now - kept.inbox_days * DAY)
    await _delete(db, "job_runs", "run", "finished_at < $1", oldest_record)
    await _delete(db, "outbox", "id", _OUTBOX, now - kept.outbox_days * DAY)
    await _delete(db, "records", "id", "started_at + seconds < $1", oldest_record)
    async with db.transaction() as tx:
        await tx.execute("DELETE FROM findings WHERE found_at < $1", oldest_record)
        await tx.execute("DELETE FROM seen_links WHERE seen_at < $1", now - links.KEPT_SECONDS)
        await tx.execute("DELETE FROM held_outputs WHERE run NOT IN (SELECT run FROM journal)")
        await tx.execute("DELETE FROM holds WHERE until < $1", now)
        tx.signal(LEARNED_TOPIC)


async def _expire_inbox(db: Database, before: float) -> None:
    """A platform's history can repeat a message at any age, so a horizon takes its key's place."""
    async for span in _spans(db, "inbox", "id", _INBOX, before):
        async with db.transaction() as tx:
            rows = await tx.all(
                f"DELETE FROM inbox WHERE {_INBOX} AND id BETWEEN $2 AND $3 RETURNING *", *span
            )
            for row in rows:
                await inbox.move_watermark(tx, row["address"], row["sent_at"])


async def _delete(db: Database, table: str, key: str, expired: str, before: float) -> None:
    async for span in _spans(db, table, key, expired, before):
        await db.execute(f"DELETE FROM {table} WHERE {expired} AND {key} BETWEEN $2 AND $3", *span)


async def _spans(
    db: Database, table: str, key: str, expired: str, before: float
) -> AsyncIterator[tuple[float, object, object]]:
    """The time, and the first and last key of each batch in which something has expired."""
    after: object = 0 if key == "id" else ""
    looking = f"SELECT {key}, {expired} FROM {table} WHERE {key} > $2 ORDER BY {key} LIMIT $3"
    while rows := await db.all(looking, before, after, BATCH):
        after = rows[-1][0]
        if any(row[1] for row in rows):
            yield before, rows[0][0], after
