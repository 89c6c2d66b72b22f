"""The output of a command whose turn parked for consent, kept so that it runs only once."""

from agent.tool import Output
from agent.turn import Turn
from profiles.store.database import Queries, Transaction


async def hold(tx: Transaction, turn: Turn, call: str, site: str, output: Output) -> None:
    await tx.execute(
        """INSERT INTO held_outputs (call, profile, site, text, failed, untrusted, run)
           VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING""",
        call,
        turn.profile.name,
        site,
        output.text,
        output.failed,
        output.untrusted,
        turn.key,
    )


async def find(db: Queries, call: str) -> tuple[str, Output] | None:
    """The site that the call waits for, and its output."""
    if not (row := await db.one("SELECT * FROM held_outputs WHERE call = $1", call)):
        return None
    return row["site"], Output(row["text"], bool(row["failed"]), bool(row["untrusted"]))


async def discard(tx: Transaction, run: str) -> None:
    await tx.execute("DELETE FROM held_outputs WHERE run = $1", run)


async def expire(tx: Transaction) -> None:
    """Delete those of the runs that have ended."""
    await tx.execute("DELETE FROM held_outputs WHERE run NOT IN (SELECT run FROM journal)")
