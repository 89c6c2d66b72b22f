"""Working off the open runs: each ends in one transaction, with its report."""

import asyncio
import contextlib
from collections import defaultdict
from dataclasses import dataclass, replace

from agent.core import Agent, explain_failure
from agent.recall.posting import post
from cron import runs
from cron.performer import Assignment, Outcome, Performer, script_key
from cron.runs import Run
from cron.timetable import JOBS_TOPIC, Planned, Timetable
from profiles.errors import HermesError
from profiles.household import Household
from profiles.identity import Address, Identity, Role
from profiles.people import TERMINAL, Person
from profiles.store.database import StoreError, Transaction
from profiles.store.outbox import Letter, privately
from profiles.store.queue import Dispatcher
from profiles.targets import reachable_targets

RUNS_AT_ONCE = 16
RUNS_AT_ONCE_IN_A_PROFILE = 4
RETRY_AFTER = (60, 300)
MAX_CRASHES = 3
MAX_FAILURES = 3
MAX_REMEMBERED_CHARACTERS = 16_000
REMINDERS = ""  # their one lane: they have no effects and no waits, so many share a commit


@dataclass(frozen=True)
class _Result:
    run: Run
    planned: Planned | None
    outcome: Outcome
    late: bool = False
    targets: tuple[Address, ...] = ()
    undeliverable: str = ""
    revoked: bool = False


class Worker:
    def __init__(self, household: Household, agent: Agent, performer: Performer) -> None:
        self._household, self._db, self._clock = household, household.db, household.clock
        self._agent, self._performer, self._timetable = agent, performer, Timetable(household)
        self._places = asyncio.Semaphore(RUNS_AT_ONCE)
        self._places_in: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(RUNS_AT_ONCE_IN_A_PROFILE)
        )
        self.dispatcher = Dispatcher(
            self._db, self._clock, runs.RUNS_TOPIC, self._lanes, self._attend
        )

    async def execute(self, key: str) -> None:
        """Take one run to its end, or to the failure after which it is tried again."""
        if (run := await runs.get_open(self._db, key)) is None:
            return
        await runs.count_crash(self._db, run, 1)
        try:
            result = await self._attempt(run, await self._current(run))
            if result.outcome.may_retry and run.retries < len(RETRY_AFTER):
                until = self._clock.now() + RETRY_AFTER[run.retries]
                await runs.postpone(self._db, run, until, result.outcome.text)
                return
            async with self._db.transaction() as tx:
                await self._finish(tx, result)
                await self._agent.journal.discard(tx, run.key)
                await self._agent.journal.discard(tx, script_key(run))
        except (asyncio.CancelledError, StoreError):
            with contextlib.suppress(StoreError):
                await runs.count_crash(self._db, run, -1)
            raise

    async def _lanes(self) -> list[str]:
        reminders = await runs.waiting(self._db, reminders=True, limit=1)
        others = await runs.waiting(self._db, reminders=False, limit=1_000_000)
        return [REMINDERS] * len(reminders) + [run.key for run in others]

    async def _attend(self, lane: str) -> None:
        if lane == REMINDERS:
            await self._send_reminders()
        elif run := await runs.get_open(self._db, lane):
            await self._clock.sleep(min(run.retry_at - self._clock.now(), max(RETRY_AFTER)))
            async with self._places_in[run.profile], self._places:
                await self.execute(lane)

    async def _send_reminders(self) -> None:
        async def prepare(run: Run) -> _Result | None:
            planned = await self._current(run)
            if planned is None or planned.job.text:
                return await self._attempt(run, planned)
            await self._db.execute("UPDATE job_runs SET reminder = FALSE WHERE run = $1", run.key)
            return None  # it has just been edited into something slower

        due = await runs.waiting(self._db, reminders=True, limit=runs.BATCH)
        async with asyncio.TaskGroup() as tasks:
            prepared = [tasks.create_task(prepare(run)) for run in due]
        async with self._db.transaction() as tx:
            for result in filter(None, (task.result() for task in prepared)):
                await self._finish(tx, result)

    async def _current(self, run: Run) -> Planned | None:
        await self._timetable.refresh(run.profile)
        return await self._timetable.get(run.profile, run.job)

    async def _attempt(self, run: Run, planned: Planned | None) -> _Result:
        if planned is None:
            return _Result(run, None, Outcome("skipped", "The job was removed."))
        if planned.state == "paused" and not run.manual:
            return _Result(run, planned, Outcome("skipped", "The job was paused."))
        late = not run.manual and self._clock.now() - run.due_at > runs.GRACE_SECONDS
        try:
            result = await self._as_creator(run, planned)
        except StoreError:
            raise
        except Exception as error:  # noqa: BLE001 - a run always ends in a result
            result = _Result(run, planned, Outcome("failed", explain_failure(run.key, error).text))
        return replace(result, late=late)

    async def _as_creator(self, run: Run, planned: Planned) -> _Result:
        people = self._household.people
        revoked = Outcome("skipped", f"Its creator, {planned.creator}, has no access.")
        if (person := await people.get(planned.creator)) is None:
            return _Result(run, planned, revoked, revoked=True)
        if run.crashes >= MAX_CRASHES:
            raise HermesError(f"The gateway died {MAX_CRASHES} times while running it.")
        targets, refusals = await self._targets(person, planned)
        # Others can shape what is in any other profile, so only one's own has an owner's rights.
        own = planned.profile == person.id
        origin = Address.parse(planned.job.origin) if planned.job.origin else targets[0]
        role = person.role if own else Role.MEMBER
        identity = Identity(person.id, person.id, role, planned.profile, origin, private=own)
        outcome = await self._performer.perform(Assignment(run, planned, identity, targets))
        if outcome.state == "ran" and not planned.job.text:  # it took time, and rights can change
            if (person := await people.get(planned.creator)) is None:
                return _Result(run, planned, replace(revoked, turn=outcome.turn), revoked=True)
            targets, refusals = await self._targets(person, planned)
        return _Result(run, planned, outcome, targets=tuple(targets), undeliverable=refusals)

    async def _targets(self, person: Person, planned: Planned) -> tuple[list[Address], str]:
        """The targets that the creator can reach now, and why any others are left out."""
        job, nowhere = planned.job, Address(TERMINAL, "")
        identity = Identity(person.id, person.id, person.role, planned.profile, nowhere)
        targets, refusals = [], []
        for target in job.deliver or ["origin"]:
            named = job.origin or "home" if target in ("origin", "here") else target
            try:
                targets += await reachable_targets(self._household, identity, [named])
            except StoreError:
                raise
            except HermesError as error:
                refusals.append(str(error))
        if not targets:
            raise HermesError(" ".join(refusals))
        return list(dict.fromkeys(targets)), " ".join(refusals)

    async def _finish(self, tx: Transaction, result: _Result) -> None:
        run, planned, outcome = result.run, result.planned, result.outcome
        detail = result.undeliverable if outcome.state == "ran" else outcome.text
        detail = self._household.redact(detail)
        if not await runs.close(tx, run, outcome.state, detail, result.late, self._clock.now()):
            return
        if outcome.turn:
            await self._agent.conclude(tx, *outcome.turn)
        if planned is None:
            return
        if result.revoked:
            await self._halt(tx, planned, outcome.text)
            text = f"I stopped job {run.job} of the profile {run.profile}. {outcome.text}"
            await self._household.outbox.tell_owner(tx, f"jobs of {planned.creator}", text)
        elif outcome.state == "failed":
            await self._note_failure(tx, planned, outcome.text)
        elif outcome.state != "skipped":
            await self._deliver(tx, planned, result)

    async def _deliver(self, tx: Transaction, planned: Planned, result: _Result) -> None:
        run, outcome, job = result.run, result.outcome, planned.job
        if planned.failures:
            await _update(tx, planned, "failures = 0")
        if outcome.state == "silent":
            return
        note = f"_Late: this was due {planned.schedule.show(run.due_at)}._\n\n" * result.late
        letter = Letter(text=note + outcome.text, profile=run.profile, run=run.key)
        for address in result.targets:
            # Not its title, which may quote a prompt that other chats have no business with.
            source = f"the scheduled job {job.name or job.id}"
            await post(
                self._household, tx, address, letter, source=source, untrusted=outcome.untrusted
            )
        if job.prompt:
            report = outcome.text[:MAX_REMEMBERED_CHARACTERS]
            await _update(
                tx, planned, "report = $3, report_untrusted = $4", report, outcome.untrusted
            )
        if result.undeliverable:
            text = f"{job.label} did not go to all its targets. {result.undeliverable}"
            key = f"job-targets:{run.profile}:{job.id}:{result.undeliverable}"
            await self._tell(tx, planned, text, key)

    async def _note_failure(self, tx: Transaction, planned: Planned, why: str) -> None:
        await _update(tx, planned, "failures = failures + 1")
        job = planned.job
        if planned.failures + 1 >= MAX_FAILURES and not planned.halted:
            await self._halt(tx, planned, f"It failed {MAX_FAILURES} times in a row.")
            text = f"I paused {job.label} after {MAX_FAILURES} failures in a row. {why}"
            await self._tell(tx, planned, f"{text}\n\n`/cron resume {job.id}` starts it again.")
        elif not planned.failures:
            await self._tell(tx, planned, f"The job {job.label} failed. {why}")

    async def _halt(self, tx: Transaction, planned: Planned, why: str) -> None:
        await _update(tx, planned, "halted = $3, next_at = NULL", why)
        tx.signal(JOBS_TOPIC)

    async def _tell(self, tx: Transaction, planned: Planned, text: str, key: str = "") -> None:
        letter = Letter(text=text, profile=planned.profile)
        await self._household.outbox.add(tx, privately(planned.creator), letter, key)


async def _update(tx: Transaction, planned: Planned, changes: str, *values: object) -> None:
    statement = f"UPDATE jobs SET {changes} WHERE profile = $1 AND job = $2"
    await tx.execute(statement, planned.profile, planned.job.id, *values)
