"""The service that wakes parked runs, and tells their people that they wait."""

import math

from agent.parking import parked
from agent.parking.outages import CLOCK_SLACK
from agent.parking.parked import PARKED_TOPIC
from agent.parking.rates import LONGEST_HOLD
from agent.providers.failures import cause_of
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.profile import OWNERS_PROFILE
from profiles.store.database import Row, Transaction, places
from profiles.store.outbox import DAY, PERSON, OutboxMessage, privately

MOST_ON_TRIAL = 32
TRIAL_SECONDS = 60  # a woken run that has had no answer by then no longer holds up the next
OTHER_PROBE_EVERY = 4  # in case it is the oldest request itself that the model fails on

_DUE = """deadline <= $1 OR waits_for = 'approval' AND NOT EXISTS (
              SELECT 1 FROM approvals WHERE key = subject AND verdict IS NULL
          )"""
_UNTOLD = "state IN ('waiting', 'woken') AND tell_at IS NOT NULL"
# A hold that ends later than any can was made before the clock went back.
_IS_HELD = f"held_until > $3 AND held_until < $3 + {LONGEST_HOLD}"
_NOT_HELD = f"person NOT IN (SELECT person FROM parked WHERE subject = $1 AND {_IS_HELD})"
# People take turns, whoever was served longest ago first, and each one's runs are in order.
_FAIR_ORDER = f"""
    SELECT run FROM (
        SELECT run, state, strikes, since,
            ROW_NUMBER() OVER (PARTITION BY person ORDER BY state = 'waiting', since) AS place,
            MAX(served_at) OVER (PARTITION BY person) AS served
        FROM parked WHERE waits_for = 'model' AND subject = $1 AND state IN ('waiting', 'woken')
        AND {_NOT_HELD}
    ) AS line WHERE state = 'waiting' ORDER BY strikes, place, served, since LIMIT $2"""
_LEAST_TRIED = f"""SELECT run FROM parked WHERE waits_for = 'model' AND subject = $1
                  AND state = 'waiting' AND {_NOT_HELD} ORDER BY changed_at LIMIT $2"""
_LINES = """
    SELECT * FROM outages JOIN (
        SELECT subject, COUNT(*) FILTER (WHERE state = 'waiting') AS waiting,
            COUNT(*) FILTER (WHERE state = 'woken') AS on_trial,
            MIN(changed_at) FILTER (WHERE state = 'woken') AS first_trial,
            MIN(held_until) FILTER (WHERE held_until > $2) AS held_until
        FROM parked WHERE waits_for = 'model' AND (state = 'waiting' OR changed_at > $1)
        GROUP BY subject
    ) AS lines ON subject = model WHERE waiting > 0"""


class Waker:
    """One runs in each home. It sleeps until a signal or the next time that a row names.

    A model that has failed is tried by one run at a time. Each answer lets one more go at once,
    and a failure starts that over, so the line moves at whatever pace the provider takes.
    """

    def __init__(self, ctx: HomeContext) -> None:
        self._ctx, self._db, self._clock = ctx, ctx.db, ctx.clock

    async def run(self) -> None:
        retry_on_store_error = self._ctx.retry_on_store_error
        with self._db.signals.listen(PARKED_TOPIC) as changed:
            await retry_on_store_error(self._wake_for_new_settings)
            while True:
                changed.clear()
                next_look = await retry_on_store_error(self._look)
                await self._clock.wait(changed, next_look - self._clock.now())

    async def _wake_for_new_settings(self) -> None:
        """The owner may have restarted the gateway to raise a budget."""
        if await self._db.one("SELECT 1 FROM parked WHERE waits_for = 'budget' LIMIT 1"):
            async with self._db.transaction() as tx:
                await parked.wake(tx, self._clock.now(), "waits_for = 'budget'")

    async def _look(self) -> float:
        """Do what is due, and say when to look again."""
        now = self._clock.now()
        times = await self._db.one(
            f"""SELECT COUNT(*) FILTER (WHERE state = 'waiting' AND ({_DUE})) AS due,
                    MIN(deadline) FILTER (WHERE state = 'waiting') AS deadline,
                    MIN(tell_at) FILTER (WHERE {_UNTOLD}) AS tell_at
                FROM parked""",
            now,
        )
        assert times
        deadline, tell_at = times["deadline"] or math.inf, times["tell_at"] or math.inf
        if times["due"] or tell_at <= now:
            async with self._db.transaction() as tx:
                await parked.wake(tx, now, _DUE)
                await self._tell(tx, now)
            return now
        lines = await self._db.all(_LINES, now - TRIAL_SECONDS, now)
        return min([deadline, tell_at, *[await self._advance(line, now) for line in lines]])

    async def _advance(self, line: Row, now: float) -> float:
        """Wake as many of one model's runs as it may take, and say when to look again."""
        if line["failed_at"] - CLOCK_SLACK < now < line["retry_at"]:  # unless the clock went back
            return float(line["retry_at"])
        if (room := min(line["successes"] + 1, MOST_ON_TRIAL) - line["on_trial"]) > 0:
            varies = not line["rate_limited"] and (line["failures"] + 1) % OTHER_PROBE_EVERY == 0
            async with self._db.transaction() as tx:
                order = _LEAST_TRIED if varies else _FAIR_ORDER
                chosen = await tx.all(order, line["model"], room, now)
                among = places(len(chosen) + 1).partition(", ")[2] or "NULL"
                await parked.wake(tx, now, f"run IN ({among})", *(row["run"] for row in chosen))
        trial_ends = (line["first_trial"] or now) + TRIAL_SECONDS
        return float(min(trial_ends, line["held_until"] or math.inf))

    async def _tell(self, tx: Transaction, now: float) -> None:
        due = f"{_UNTOLD} AND tell_at <= $1"
        rows = await tx.all(
            f"""SELECT parked.*, outages.since AS began, why FROM parked
                LEFT JOIN outages ON waits_for = 'model' AND model = subject
                WHERE {due} ORDER BY parked.since""",
            now,
        )
        await tx.execute(f"UPDATE parked SET tell_at = NULL WHERE {due}", now)
        for row in rows:
            address = Address.parse(row["address"])
            # A person hears once of an outage, or of a day's budget, for all their jobs and tasks.
            about = f"{row['subject']}:{row['began'] or now // DAY}:{row['person']}"
            key = f"waiting:{about}" if address.platform == PERSON else ""
            outbox_message = OutboxMessage(text=row["notice"], profile=row["profile"])
            await self._ctx.outbox.add(tx, address, outbox_message, key)
        outages = {row["subject"]: row["why"] for row in rows if row["began"]}
        owners = {row["subject"] for row in rows if row["profile"] == OWNERS_PROFILE}
        for model, why in outages.items():
            untold = "UPDATE outages SET owner_told = TRUE WHERE model = $1 AND NOT owner_told"
            if await tx.one(f"{untold} RETURNING 1", model) and model not in owners:
                text = f"{cause_of(why)} Messages, jobs and tasks wait, and go on by themselves."
                await self._ctx.outbox.add(tx, privately(OWNERS_PROFILE), OutboxMessage(text=text))
