"""Working off the open runs: each ends in one transaction, with its report."""

import asyncio
import contextlib
import functools
from collections import defaultdict
from dataclasses import replace

from agent.agent import Agent, explain_failure
from agent.parking import parked
from agent.providers.failures import cause_of
from agent.turn import TurnParked
from cron import runs
from cron.authorize import (
    Barred,
    Cleared,
    Standing,
    standing_of,
    standings_of,
    targets_now,
    until_changed,
)
from cron.executor import Assignment, Outcome, Performer
from cron.results import Result, Results
from cron.runs import Run
from cron.store import JOBS_TOPIC, Planned
from profiles.base.errors import HermesError
from profiles.base.fair_share import FairShare
from profiles.base.tasks import unless
from profiles.context import Household
from profiles.crash_loops import Suspects, is_to_blame
from profiles.people.identity import Address
from profiles.profile import PROFILES_TOPIC
from profiles.store.database import StoreError
from profiles.store.queue import Dispatcher

RUNS_AT_ONCE = 16
RUNS_AT_ONCE_IN_A_PROFILE = 4
RETRY_AFTER = (60, 300)
REMINDERS = ""  # their one lane: they have no effects and no waits, so many share a commit
REMINDER_SECONDS = 2  # one that takes longer leaves that lane
SUPERSEDED = "It was still waiting when the next run came due."


class Worker:
    def __init__(
        self, household: Household, agent: Agent, performer: Performer, suspects: Suspects
    ) -> None:
        self._household, self._db, self._clock = household, household.db, household.clock
        self._performer, self._results = performer, Results(household, agent)
        self._suspects, self._places = suspects, FairShare(RUNS_AT_ONCE)
        self._places_in: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(RUNS_AT_ONCE_IN_A_PROFILE)
        )
        self.dispatcher = Dispatcher(
            self._db, self._clock, runs.RUNS_TOPIC, self._lanes, self._attend
        )

    async def person_of(self, lane: str) -> str:
        run = await runs.get_open(self._db, lane)
        planned = (await standing_of(self._household, run)).planned if run else None
        return planned.creator if planned else "(nobody)"

    async def keep_waking_barred_runs(self) -> None:
        """A parked run has no task of its own to notice that its job is paused or removed."""
        listen = self._db.signals.listen
        with listen(JOBS_TOPIC) as changed, listen(PROFILES_TOPIC, changed):
            while True:
                await changed.wait()
                changed.clear()
                await self._household.outlast(self._wake_barred_runs)

    async def _wake_barred_runs(self) -> None:
        if not (waiting := await runs.parked_runs(self._db)):
            return
        for run, standing in zip(
            waiting, await standings_of(self._household, waiting), strict=True
        ):
            if isinstance(standing, Barred):
                async with self._db.transaction() as tx:
                    await parked.wake(tx, self._clock.now(), "run = $2", run.key)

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

    async def _attempt_in_turn(self, run: Run, cleared: Cleared) -> Result | None:
        """None if the run is parked, or is left for the next start."""
        closing, excuse = self.dispatcher.closing, functools.partial(runs.excuse, self._db, run)
        await self._clock.wait(closing, min(run.retry_at - self._clock.now(), max(RETRY_AFTER)))
        if run.profile != cleared.creator.id:  # wait for the group's platform, holding no place
            with contextlib.suppress(HermesError):
                await unless(closing.wait(), targets_now(self._household, cleared))
        async with (
            self._suspects.isolating(run.crashes, excuse, excused=run.excused),
            self._places_in[run.profile],
            self._places.slot(cleared.creator.id),
        ):
            if closing.is_set():
                return None
            await runs.count_crash(self._db, run, 1)
            try:
                return await self._attempt(run, await standing_of(self._household, run))
            except TurnParked as wait:
                await self._household.outlast(self._park, run, cleared.planned, wait)
                return None
            finally:
                with contextlib.suppress(StoreError):
                    await runs.count_crash(self._db, run, 0)

    async def _park(self, run: Run, planned: Planned, wait: TurnParked) -> None:
        notice = f"The job {planned.job.label} has to wait, and will be late. {cause_of(wait.why)}"
        async with self._db.transaction() as tx:
            await parked.park(
                tx,
                run.key,
                wait,
                self._clock.now(),
                topic=runs.RUNS_TOPIC,
                notice=notice,
                since=run.due_at,
            )
            await runs.supersede(tx, planned)

    async def _see_through(self, run: Run, standing: Standing) -> None:
        """Take one run to its end, to a wait, or to the failure after which it is tried again."""
        if isinstance(standing, Barred):
            result = await self._attempt(run, standing)
        elif await parked.is_stopped(self._db, run.key):
            result = Result(run, standing.planned, Outcome("skipped", SUPERSEDED))
        elif attempted := await self._attempt_in_turn(run, standing):
            result = attempted
        else:
            return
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
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(REMINDER_SECONDS):
                        return await self._attempt(run, standing)
            await self._db.execute("UPDATE job_runs SET reminder = FALSE WHERE run = $1", run.key)
            return None  # it waits for a platform, or was just edited into something slower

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
        except (StoreError, TurnParked):
            raise
        except Exception as error:  # noqa: BLE001 - a run always ends in a result
            failed = Outcome("failed", explain_failure(run.key, error).text)
            return Result(run, standing.planned, failed, late)

    async def _perform(self, run: Run, cleared: Cleared) -> Result:
        if is_to_blame(run.crashes, excused=run.excused):
            raise HermesError(f"The gateway died {run.crashes} times while running it.")
        planned = cleared.planned
        targets, refusals = await targets_now(self._household, cleared)
        origin = Address.parse(planned.job.origin) if planned.job.origin else targets[0]
        assignment = Assignment(run, planned, cleared.identity(origin), targets)
        outcome = await self._performer.perform(assignment)
        took_time = outcome.state == "ran" and not planned.job.text
        if took_time and isinstance(now := await standing_of(self._household, run), Cleared):
            targets, refusals = await targets_now(self._household, now)
        result = Result(run, planned, outcome, targets=tuple(targets), undeliverable=refusals)
        return replace(result, last_refusal=await runs.refusal_before(self._db, run))
