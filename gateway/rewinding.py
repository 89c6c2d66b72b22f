"""What it means for the queues that the database has gone back to an earlier time."""

from gateway import inbox
from profiles.store.database import Queries, Transaction


async def rewind(tx: Transaction, made_at: float) -> None:
    """What was owed then has probably been sent since, so each such message is a doubt."""
    await tx.execute(
        """UPDATE outbox SET state = 'pending', doubts = 1,
                             first_tried_at = COALESCE(first_tried_at, $1)
           WHERE state IN ('pending', 'sending') AND platform <> 'terminal'""",
        made_at,
    )
    await tx.execute("DELETE FROM leases")


async def skip_to(tx: Transaction, now: float) -> None:
    """Answer no message that was sent before now."""
    await tx.execute(
        "DELETE FROM journal WHERE run IN (SELECT 'inbox:' || id FROM inbox WHERE state = 'open')"
    )
    await tx.execute("UPDATE inbox SET state = 'done', message = NULL WHERE state = 'open'")
    await inbox.move_horizon(tx, inbox.EVERYWHERE, now)


async def outlook(db: Queries, now: float, *, skipping: bool) -> list[str]:
    """In sentences, what the next start will do that may have been done already."""
    counts = {
        "Unanswered messages, which are answered or resumed, tools and all": await db.value(
            "SELECT COUNT(*) FROM inbox WHERE state = 'open'"
        ),
        "Undelivered messages, which are sent unless the chat's history has them (where there "
        "is none, they are marked as possible repeats)": await db.value(
            "SELECT COUNT(*) FROM outbox WHERE state IN ('pending', 'sending')"
        ),
        "Jobs that were running or have come due, which run once": await db.value(
            """SELECT COUNT(*) FROM (SELECT profile, job FROM jobs WHERE next_at <= $1
               UNION SELECT profile, job FROM job_runs WHERE state = 'open') AS due""",
            now,
        ),
        "Unfinished tasks, which go on from where they stood": await db.value(
            "SELECT COUNT(*) FROM tasks WHERE state IN ('todo', 'ready', 'running', 'review')"
        ),
    }
    lines = [f"{what}: {count}." for what, count in counts.items() if count]
    if skipping:
        return [*lines, "No message that was sent before now is answered."]
    return [
        *lines,
        "Where a platform has a history, all that was said to the bot since the "
        "backup is answered again, tools and all. `--from-now` prevents that.",
    ]
