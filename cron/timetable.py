"""The database's copy of the jobs, which follows their files and knows when each is due."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, replace
from typing import Self

from cron.job import Entry, Job, id_of, short_id
from cron.jobs_file import NAME, DamagedFile, JobsFile
from cron.phrases import ZoneNeeded, first_run, parse_schedule
from cron.schedule import Schedule
from profiles.errors import HermesError
from profiles.household import Household
from profiles.profile import OWNERS_PROFILE, Profile
from profiles.settings.load import load_section
from profiles.settings.profile import ProfileSettings
from profiles.store.database import Row, Transaction, places
from profiles.store.outbox import Letter, privately

JOBS_TOPIC = "jobs"

Key = tuple[str, str]  # a profile, and the id of a job

log = logging.getLogger(__name__)


def profile_topic(profile: str) -> str:
    return f"jobs:{profile}"


def announce(tx: Transaction, profile: str) -> None:
    """Wake whoever sets the alarms, and the profile's running jobs."""
    tx.signal(JOBS_TOPIC)
    tx.signal(profile_topic(profile))


@dataclass(frozen=True)
class Planned:
    """A job with its state."""

    profile: str
    job: Job
    schedule: Schedule
    next_at: float | None = None
    last_at: float | None = None
    fired: int = 0
    failures: int = 0
    halted: str = ""
    report: str = ""
    report_untrusted: bool = False

    @classmethod
    def of(cls, row: Row) -> Self:
        return cls(
            row["profile"],
            Job.model_validate_json(row["definition"]),
            Schedule.load(row["schedule"]),
            *(row["next_at"], row["last_at"], row["fired"], row["failures"], row["halted"]),
            *(row["report"], bool(row["report_untrusted"])),
        )

    @property
    def creator(self) -> str:
        return self.job.creator or self.profile

    @property
    def state(self) -> str:
        if self.job.paused or self.halted:
            return "paused"
        return "finished" if self.next_at is None else "active"

    def due_after(self, moment: float) -> float | None:
        spent = self.job.repeat is not None and self.fired >= self.job.repeat
        return None if spent or self.state == "paused" else self.schedule.after(moment)


@dataclass(frozen=True)
class _DefaultZone:
    name: str | None = None
    remedy: str = 'Give it a "timezone".'  # for a job that needs one, if there is none


class Timetable:
    def __init__(self, household: Household) -> None:
        self._household, self._db, self._clock = household, household.db, household.clock

    async def jobs(self, profile: str) -> dict[str, Planned]:
        rows = await self._db.all("SELECT * FROM jobs WHERE profile = $1 ORDER BY job", profile)
        return {row["job"]: Planned.of(row) for row in rows}

    async def several(self, keys: Collection[Key]) -> dict[Key, Planned]:
        rows = await self._rows("jobs", {profile for profile, _ in keys})
        found = {(row["profile"], row["job"]): row for row in rows}
        return {key: Planned.of(found[key]) for key in keys if key in found}

    async def outdated(self, profiles: Collection[str]) -> list[str]:
        """Those whose file has changed since it was loaded."""
        known = {row["profile"]: row["stamp"] for row in await self._rows("job_files", profiles)}
        return await asyncio.to_thread(
            lambda: [each for each in profiles if self._file(each).stamp() != known.get(each, "")]
        )

    async def refresh(self, profile: str) -> str:
        """Catch up with the profile's file if it has changed, and say what is wrong with it."""
        if await self.outdated([profile]):
            return await self.load(profile)
        query = "SELECT problems FROM job_files WHERE profile = $1"
        return await self._db.value(query, profile) or ""

    async def load(self, profile: str) -> str:
        async with self._file(profile).locked(self._clock):
            return await self._load(profile)

    @contextlib.asynccontextmanager
    async def editing(self, profile: str) -> AsyncIterator[dict[str, Entry]]:
        """Yield the file's entries by id, and save what the block makes of them."""
        file = self._file(profile)
        async with file.locked(self._clock):
            written = await asyncio.to_thread(file.read)
            # Ids are written down now, so that they outlast the change.
            entries = {id_of(entry): {"id": 0} | entry | {"id": id_of(entry)} for entry in written}
            if len(entries) < len(written):
                raise HermesError(f"Two jobs in {NAME} share an id. Give one another id by hand.")
            yield entries
            await asyncio.to_thread(file.write, list(entries.values()))
            await self._load(profile)

    async def revive(self, profile: str, job: str) -> None:
        """Undo a pause that the gateway imposed."""
        if (planned := (await self.jobs(profile)).get(job)) and planned.halted:
            planned = replace(planned, halted="")
            async with self._db.transaction() as tx:
                await _store(tx, replace(planned, next_at=planned.due_after(self._clock.now())))
                announce(tx, profile)

    async def _rows(self, table: str, profiles: Collection[str]) -> list[Row]:
        query = f"SELECT * FROM {table} WHERE profile IN ({places(len(profiles))})"
        return await self._db.all(query, *profiles)

    def _file(self, profile: str) -> JobsFile:
        return JobsFile(Profile(profile, self._household.home).root)

    async def _load(self, profile: str) -> str:
        while (problems := await self._try_to_load(profile)) is None:
            pass
        return problems

    async def _try_to_load(self, profile: str) -> str | None:
        """None if the file changed meanwhile, as when its profile was merged or erased."""
        file, problems = self._file(profile), []
        stamp = await asyncio.to_thread(file.stamp)
        try:
            entries, zone = await asyncio.to_thread(self._read, profile)
        except DamagedFile as error:
            entries, zone, problems = None, _DefaultZone(), [str(error)]
        told = profile if await self._household.people.get(profile) else OWNERS_PROFILE
        async with self._db.transaction() as tx:
            if await asyncio.to_thread(file.stamp) != stamp:
                return None
            if entries is not None:
                problems = await self._mirror(tx, profile, entries, zone)
            text = "\n".join(problems).encode(errors="replace").decode()
            before = await tx.value(
                "DELETE FROM job_files WHERE profile = $1 RETURNING problems", profile
            )
            if stamp:
                await tx.execute("INSERT INTO job_files VALUES ($1, $2, $3)", profile, stamp, text)
            if text and text != before:
                log.info("%s", text)  # no warning: a command would print it beside its own error
                letter, key = Letter(text=text, profile=profile), short_id(stamp, text)
                await self._household.outbox.add(tx, privately(told), letter, f"jobs-file:{key}")
            announce(tx, profile)
        return text

    def _read(self, profile: str) -> tuple[list[Entry], _DefaultZone]:
        entries, zone = self._file(profile).read(), _DefaultZone()
        if not self._household.people.is_personal(profile):  # only the owner can write it by hand
            entries = [
                each | {"creator": each.get("creator") or OWNERS_PROFILE} for each in entries
            ]
        if not all(entry.get("timezone") for entry in entries):
            config = Profile(profile, self._household.home).config
            try:
                zone = _DefaultZone(load_section(config, ProfileSettings).timezone)
            except HermesError as error:  # told only by the jobs that need the zone
                zone = _DefaultZone(remedy=f"The profile's cannot be read: {error}")
        return entries, zone

    async def _mirror(
        self, tx: Transaction, profile: str, entries: list[Entry], zone: _DefaultZone
    ) -> list[str]:
        rows = await tx.all("SELECT * FROM jobs WHERE profile = $1", profile)
        known, seen, problems = {row["job"]: Planned.of(row) for row in rows}, set(), []
        for number, entry in enumerate(entries, 1):
            old = known.pop(name := id_of(entry), None)
            try:
                if name in seen:
                    raise HermesError("an earlier job has the same id or name.")
                seen.add(name)
                new = _plan(profile, Job.of(entry), old, zone.name, self._clock.now())
                if new != old:
                    await _store(tx, new)
            except HermesError as error:
                hint = f" {zone.remedy}" * isinstance(error, ZoneNeeded)
                fate = "Its last good version stays in force." if old else "It does not run."
                problems.append(f"Job {number} in profiles/{profile}/{NAME}: {error}{hint} {fate}")
        for name in known:
            await tx.execute("DELETE FROM jobs WHERE profile = $1 AND job = $2", profile, name)
        return problems


def _plan(profile: str, job: Job, old: Planned | None, zone: str | None, now: float) -> Planned:
    """A schedule that is new, changed or resumed counts from now, and owes no earlier runs."""
    zone = job.timezone or zone
    if old and old.job == job and (not old.schedule.cron or old.schedule.zone == (zone or "UTC")):
        return old
    schedule = parse_schedule(job.schedule, zone, now)
    if old is None:
        new = Planned(profile, job, schedule)
    else:
        new = replace(old, job=job, failures=0, halted="")
        if job.schedule != old.job.schedule:
            new = replace(new, schedule=schedule, fired=0)
        elif schedule.cron or (schedule.once and job.timezone != old.job.timezone):
            new = replace(new, schedule=schedule)
        if new.schedule == old.schedule and old.next_at is not None:
            return replace(new, next_at=new.due_after(old.next_at - 0.001))
    if not job.paused and (old is None or new.schedule != old.schedule):
        first_run(new.schedule, now)
    return replace(new, next_at=new.due_after(now))


async def _store(tx: Transaction, planned: Planned) -> None:
    await tx.execute(
        """INSERT INTO jobs (profile, job, definition, schedule, next_at, fired)
           VALUES ($1, $2, $3, $4, $5, $6)
           ON CONFLICT (profile, job) DO UPDATE
           SET definition = $3, schedule = $4, next_at = $5, fired = $6, failures = 0, halted = ''
        """,
        *(planned.profile, planned.job.id, planned.job.model_dump_json(exclude_defaults=True)),
        *(planned.schedule.dump(), planned.next_at, planned.fired),
    )
