"""Deleting what is past its time. What is still owed, or needed by a run, never is."""

from agent.safety import links
from gateway.inbound import inbox
from profiles.context import HomeContext
from profiles.store import expiry
from profiles.store.database import Database
from profiles.store.outbox import DAY

FIRST_AFTER_SECONDS = 60  # a start has better things to do

_INBOX = "state <> 'open' AND received_at < $1"
# A resumed run's keys keep it from sending twice.
_OUTBOX = """state = 'delivered' AND COALESCE(first_tried_at, queued_at) < $1
    AND NOT EXISTS (SELECT 1 FROM journal WHERE journal.run = outbox.run)"""


async def expire_daily(ctx: HomeContext) -> None:
    await ctx.clock.sleep(FIRST_AFTER_SECONDS)
    while True:
        await ctx.retry_on_store_error(expire, ctx)
        await ctx.clock.sleep(DAY)


async def expire(ctx: HomeContext) -> None:
    db, kept, now = ctx.db, ctx.settings.retention, ctx.clock.now()
    await _expire_inbox(db, now - kept.inbox_days * DAY)
    for data in ctx.data:
        await data.expire(now - kept.record_days * DAY)
    unshown = "".join(
        f" AND NOT EXISTS (SELECT 1 FROM ({data.shown_runs}) AS shown WHERE shown.run = outbox.run)"
        for data in ctx.data
        if data.shown_runs
    )
    await expiry.delete(db, "outbox", "id", _OUTBOX + unshown, now - kept.outbox_days * DAY)
    async with db.transaction() as tx:
        await tx.execute("DELETE FROM seen_links WHERE seen_at < $1", now - links.KEPT_SECONDS)
        await tx.execute("DELETE FROM held_outputs WHERE run NOT IN (SELECT run FROM journal)")
        await tx.execute("DELETE FROM holds WHERE until < $1", now)


async def _expire_inbox(db: Database, before: float) -> None:
    """A platform's history can repeat a message at any age, so a horizon takes its key's place."""
    async for span in expiry.spans(db, "inbox", "id", _INBOX, before):
        async with db.transaction() as tx:
            rows = await tx.all(
                f"DELETE FROM inbox WHERE {_INBOX} AND id BETWEEN $2 AND $3 RETURNING *", *span
            )
            for row in rows:
                await inbox.move_watermark(tx, row["address"], row["sent_at"])
