"""Working off the open runs: each ends in one transaction, with its report."""

import asyncio
import contextlib
from collections import defaultdict
from dataclasses import replace

from agent.core import Agent, explain_failure
from cron import runs
from cron.performer import Assignment, Outcome, Performer
from cron.results import Result, Results
from cron.runs import Run
from cron.standing import (
    Barred,
    Cleared,
    Standing,
    standing_of,
    standings_of,
    targets_of,
    until_changed,
)
from profiles.concurrency import unless
from profiles.errors import HermesError
from profiles.household import Household
from profiles.identity import Address
from profiles.store.database import StoreError
from profiles.store.queue import Dispatcher

RUNS_AT_ONCE = 16
RUNS_AT_ONCE_IN_A_PROFILE = 4
RETRY_AFTER = (60, 300)
MAX_CRASHES = 3
REMINDERS = ""  # their one lane: they have no effects and no waits, so many share a commit


class Worker:
    def __init__(self, household: Household, agent: Agent, performer: Performer) -> None:
        self._household, self._db, self._clock = household, household.db, household.clock
        self._performer, self._results = performer, Results(household, agent)
        self._places = asyncio.Semaphore(RUNS_AT_ONCE)
        self._places_in: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(RUNS_AT_ONCE_IN_A_PROFILE)
        )
        self.dispatcher = Dispatcher(
            self._db, self._clock, runs.RUNS_TOPIC, self._lanes, self._attend
        )

    async def _lanes(self) -> list[str]:
        reminders = await runs.waiting_reminders(self._db, limit=1)
        return [REMINDERS] * len(reminders) + await runs.waiting_keys(self._db)

    async def _attend(self, lane: str) -> None:
        if lane == REMINDERS:
            await self._send_reminders()
        elif run := await runs.get_open(self._db, lane):
            standing = await standing_of(self._household, run)
            # A run that is cut off stays open, and is taken up again as it then stands.
            changed = until_changed(self._household, run, standing)
            await unless(changed, self._see_through(run, standing))

    async def _see_through(self, run: Run, standing: Standing) -> None:
        """Take one run to its end, or to the failure after which it is tried again."""
        if isinstance(standing, Barred):
            result = await self._attempt(run, standing)
        else:
            await self._clock.sleep(min(run.retry_at - self._clock.now(), max(RETRY_AFTER)))
            async with self._places_in[run.profile], self._places:
                await runs.count_crash(self._db, run, 1)
                try:
                    result = await self._attempt(run, await standing_of(self._household, run))
                finally:
                    with contextlib.suppress(StoreError):
                        await runs.count_crash(self._db, run, 0)
        if await standing_of(self._household, run) != standing:
            return  # the signal is still on its way
        outcome = result.outcome
        if outcome.may_retry and run.retries < len(RETRY_AFTER):
            until = self._clock.now() + RETRY_AFTER[run.retries]
            await runs.postpone(self._db, run, until, self._household.redact(outcome.text))
            return
        if outcome.turn is None and outcome.state in ("skipped", "failed"):
            creator = result.planned.creator if result.planned else run.profile
            outcome = replace(outcome, turn=await self._performer.unfinished(run, creator))
        await self._household.outlast(self._results.record, [replace(result, outcome=outcome)])

    async def _send_reminders(self) -> None:
        async def prepare(run: Run, standing: Standing) -> Result | None:
            if isinstance(standing, Barred) or standing.planned.job.text:
                return await self._attempt(run, standing)
            await self._db.execute("UPDATE job_runs SET reminder = FALSE WHERE run = $1", run.key)
            return None  # it has just been edited into something slower

        due = await runs.waiting_reminders(self._db, limit=runs.BATCH)
        standings = await standings_of(self._household, due)
        async with asyncio.TaskGroup() as tasks:
            prepared = [tasks.create_task(each) for each in map(prepare, due, standings)]
        await self._results.record([result for task in prepared if (result := task.result())])

    async def _attempt(self, run: Run, standing: Standing) -> Result:
        if isinstance(standing, Barred):
            skipped = Outcome("skipped", standing.why)
            return Result(run, standing.planned, skipped, revoked=standing.revoked)
        late = not run.manual and self._clock.now() - run.due_at > runs.GRACE_SECONDS
        try:
            return replace(await self._perform(run, standing), late=late)
        except StoreError:
            raise
        except Exception as error:  # noqa: BLE001 - a run always ends in a result
            failed = Outcome("failed", explain_failure(run.key, error).text)
            return Result(run, standing.planned, failed, late)

    async def _perform(self, run: Run, cleared: Cleared) -> Result:
        if run.crashes >= MAX_CRASHES:
            raise HermesError(f"The gateway died {MAX_CRASHES} times while running it.")
        planned = cleared.planned
        targets, refusals = await targets_of(self._household, cleared)
        origin = Address.parse(planned.job.origin) if planned.job.origin else targets[0]
        assignment = Assignment(run, planned, cleared.identity(origin), targets)
        outcome = await self._performer.perform(assignment)
        took_time = outcome.state == "ran" and not planned.job.text
        if took_time and isinstance(now := await standing_of(self._household, run), Cleared):
            targets, refusals = await targets_of(self._household, now)
        result = Result(run, planned, outcome, targets=tuple(targets), undeliverable=refusals)
        return replace(result, last_refusal=await runs.refusal_before(self._db, run))
