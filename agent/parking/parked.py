"""The table of parked runs. Each queue skips those that are waiting, and resumes the others."""

import json
from dataclasses import astuple

from agent.turn import Parked, Spending, Turn, TurnParked
from profiles.store.database import Queries, Transaction
from profiles.store.outbox import privately

PARKED_TOPIC = "parked"
TELL_AFTER_SECONDS = 10  # from the turn's start
UNTOLD_SECONDS = 4  # a wait that the first probe ends is not worth a notice


def state_of(run: str) -> str:
    """SQL for the state of the run that the expression `run` names: null unless it has parked."""
    return f"(SELECT parked.state FROM parked WHERE parked.run = {run})"


async def park(
    tx: Transaction,
    run: str,
    wait: TurnParked,
    now: float,
    *,
    topic: str,
    notice: str,
    since: float | None = None,
    deadline: float | None = None,
) -> None:
    """Store what the run waits for. Parked again, it keeps its place and is not told again."""
    turn, who = wait.turn, wait.turn.identity
    tell_at = max(turn.started_at + TELL_AFTER_SECONDS, now + UNTOLD_SECONDS)
    progress = {
        "session": turn.session,
        "started_at": turn.started_at,
        "iterations": turn.iterations.left,
        "spending": astuple(turn.spending),
    }
    await tx.execute(
        """INSERT INTO parked (run, profile, person, address, topic, waits_for, subject, state,
                               changed_at, since, deadline, strikes, notice, tell_at, progress,
                               acted, held_until)
           VALUES ($1, $2, $3, $4, $5, $6, $7, 'waiting', $8, $9, $10, $11, $12, $13, $14, $15,
                   $16)
           ON CONFLICT (run) DO UPDATE SET waits_for = $6, subject = $7, state = 'waiting',
               changed_at = $8, deadline = $10, strikes = $11, notice = $12, progress = $14,
               acted = $15,
               held_until = CASE WHEN $16 > parked.held_until THEN $16 ELSE parked.held_until END,
               tell_at = CASE WHEN parked.waits_for = $6 THEN parked.tell_at ELSE $13 END""",
        run,
        turn.profile.name,
        who.person,
        str(who.address if turn.kind == "chat" else privately(who.person)),
        topic,
        wait.waits_for,
        wait.subject,
        now,
        since or turn.started_at,
        deadline or wait.until,
        wait.strikes,
        notice,
        None if wait.waits_for == "approval" else tell_at,
        json.dumps(progress),
        bool(turn.exchanges() or turn.open_calls()),
        float(wait.held_until),
    )
    # The only calls that have begun and not ended are delegations, which go on from their
    # children's journals.
    await tx.execute(
        """UPDATE journal SET started_call = NULL
           WHERE started_call IS NOT NULL AND substr(run || '/', 1, $2) = $1""",
        f"{run}/",
        len(run) + 1,
    )
    tx.signal(PARKED_TOPIC)


async def restore(db: Queries, turn: Turn) -> None:
    """If the turn was parked, give it back its session and what it had used up."""
    if (row := await db.one("SELECT * FROM parked WHERE run = $1", turn.key)) is None:
        return
    turn.parked = Parked(
        run=row["run"],
        waits_for=row["waits_for"],
        subject=row["subject"],
        state=row["state"],
        changed_at=row["changed_at"],
        deadline=row["deadline"],
        strikes=row["strikes"],
    )
    progress = json.loads(row["progress"])
    turn.session, turn.iterations.left = progress["session"], progress["iterations"]
    vars(turn.spending).update(vars(Spending(*progress["spending"])))  # others hold this object
    if row["waits_for"] == "approval":  # so that what its person has said meanwhile steers it
        turn.started_at = progress["started_at"]


async def is_stopped(db: Queries, run: str) -> bool:
    return bool(await db.one("SELECT 1 FROM parked WHERE run = $1 AND state = 'stopped'", run))


async def waits_for(db: Queries, run: str) -> str:
    return await db.value("SELECT waits_for FROM parked WHERE run = $1", run) or ""


async def wake(tx: Transaction, now: float, condition: str, *values: object) -> None:
    """Hand the waiting runs that meet the condition back to their queues. `$1` is the time."""
    for row in await tx.all(
        f"""UPDATE parked SET state = 'woken', changed_at = $1
            WHERE state = 'waiting' AND ({condition}) RETURNING topic""",
        now,
        *values,
    ):
        tx.signal(row["topic"])


async def stop(tx: Transaction, run: str) -> None:
    """Have the run's queue end it, if it is parked."""
    statement = "UPDATE parked SET state = 'stopped' WHERE run = $1 RETURNING topic"
    if topic := await tx.value(statement, run):
        tx.signal(topic)


async def discard(tx: Transaction, run: str) -> None:
    await tx.execute("DELETE FROM parked WHERE run = $1", run)
