"""The service that wakes parked runs, and tells their people that they wait."""

import math

from agent.parking import outages, parked
from agent.parking.outages import CLOCK_SLACK
from agent.parking.parked import PARKED_TOPIC
from agent.providers.failures import cause_of
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.profile import OWNERS_PROFILE
from profiles.store.database import Row, Transaction
from profiles.store.outbox import DAY, PERSON, OutboxMessage, privately

MOST_ON_TRIAL = 32
TRIAL_SECONDS = 60  # a woken run that has had no answer by then no longer holds up the next
OTHER_PROBE_EVERY = 4  # in case it is the oldest request itself that the model fails on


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
        if await parked.any_waits_for_budget(self._db):
            async with self._db.transaction() as tx:
                await parked.wake_for_budget(tx, self._clock.now())

    async def _look(self) -> float:
        """Do what is due, and say when to look again."""
        now = self._clock.now()
        any_due, deadline, tell_at = await parked.schedule(self._db, now)
        if any_due or tell_at <= now:
            async with self._db.transaction() as tx:
                await parked.wake_due(tx, now)
                await self._tell(tx, now)
            return now
        lines = await outages.lines(self._db, now - TRIAL_SECONDS, now)
        return min([deadline, tell_at, *[await self._advance(line, now) for line in lines]])

    async def _advance(self, line: Row, now: float) -> float:
        """Wake as many of one model's runs as it may take, and say when to look again."""
        if line["failed_at"] - CLOCK_SLACK < now < line["retry_at"]:  # unless the clock went back
            return float(line["retry_at"])
        if (room := min(line["successes"] + 1, MOST_ON_TRIAL) - line["on_trial"]) > 0:
            varies = not line["rate_limited"] and (line["failures"] + 1) % OTHER_PROBE_EVERY == 0
            async with self._db.transaction() as tx:
                await parked.wake_next(tx, line["model"], room, now, least_tried=varies)
        trial_ends = (line["first_trial"] or now) + TRIAL_SECONDS
        return float(min(trial_ends, line["held_until"] or math.inf))

    async def _tell(self, tx: Transaction, now: float) -> None:
        rows = await parked.take_due_notices(tx, now)
        known = await outages.by_model(tx) if rows else {}
        causes: dict[str, str] = {}
        for row in rows:
            address, subject = Address.parse(row["address"]), row["subject"]
            outage = known.get(subject) if row["waits_for"] == "model" else None
            if outage:
                causes[subject] = outage["why"]
            # A person hears once of an outage, or of a day's budget, for all their jobs and tasks.
            about = f"{subject}:{outage['since'] if outage else now // DAY}:{row['person']}"
            key = f"waiting:{about}" if address.platform == PERSON else ""
            notice = OutboxMessage(text=row["notice"], profile=row["profile"])
            await self._ctx.outbox.add(tx, address, notice, key)
        owners = {row["subject"] for row in rows if row["profile"] == OWNERS_PROFILE}
        for model, why in causes.items():
            if await outages.note_owner_told(tx, model) and model not in owners:
                text = f"{cause_of(why)} Messages, jobs and tasks wait, and go on by themselves."
                await self._ctx.outbox.add(tx, privately(OWNERS_PROFILE), OutboxMessage(text=text))
