"""The journal's rows: each message of a running turn, as stored text."""

from profiles.store.database import Database, Queries, Row, Transaction

# What a restore reads from the home that it replaces.
PROGRESS_QUERIES = {"journal": "SELECT DISTINCT run FROM journal"}


async def read(db: Queries, run: str) -> list[Row]:
    return await db.all("SELECT * FROM journal WHERE run = $1 ORDER BY position", run)


async def has_runs_of(db: Queries, profile: str) -> bool:
    return await db.one("SELECT 1 FROM journal WHERE profile = $1 LIMIT 1", profile) is not None


async def add(tx: Transaction, run: str, position: int, profile: str, body: str) -> None:
    await tx.execute(
        """INSERT INTO journal (run, position, profile, body) VALUES ($1, $2, $3, $4)
           ON CONFLICT DO NOTHING""",
        run,
        position,
        profile,
        body,
    )


async def note_started_call(db: Database, run: str, position: int, call_id: str) -> None:
    await db.execute(
        "UPDATE journal SET started_call = $1 WHERE run = $2 AND position = $3",
        call_id,
        run,
        position,
    )


async def clear_started_calls(tx: Transaction, run: str) -> None:
    """Those of the run, and of the runs that it delegated."""
    await tx.execute(
        """UPDATE journal SET started_call = NULL
           WHERE started_call IS NOT NULL AND substr(run || '/', 1, $2) = $1""",
        f"{run}/",
        len(run) + 1,
    )


async def delete(tx: Transaction, run: str) -> None:
    await tx.execute("DELETE FROM journal WHERE run = $1", run)


async def delete_by_prefix(tx: Transaction, prefix: str) -> None:
    await tx.execute("DELETE FROM journal WHERE run LIKE $1", f"{prefix}%")
