"""APScheduler, which wakes the gateway at the moment that a schedule is due.

It keeps no state that matters: whoever is woken asks the database what is due.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.base import BaseTrigger

from cron.schedule import Schedule


class _Trigger(BaseTrigger):  # type: ignore[misc]
    """In place of CronTrigger, which departs from cron on weekdays and clock changes."""

    def __init__(self, stored: str) -> None:
        self._stored = stored

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        due = Schedule.load(self._stored).after(max(previous or now, now).timestamp())
        return None if due is None else datetime.fromtimestamp(due, UTC)


class Alarms:
    """One alarm for each distinct schedule, however many jobs share it."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring, self._set = ring, set[str]()
        logging.getLogger("apscheduler").setLevel(logging.WARNING)
        self._scheduler = AsyncIOScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # calls `ring` on the loop, without a task
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()

    async def set(self, due: Mapping[str, float]) -> None:
        """Keep alarms for just these stored schedules, each given with its next due time."""
        for stored in self._set - due.keys():
            with contextlib.suppress(JobLookupError):  # one that was due once is gone by itself
                self._scheduler.remove_job(stored)
        new, self._set = due.keys() - self._set, set(due)
        if not new:
            return
        self._scheduler.pause()  # or each addition would make it look through its jobs
        for number, stored in enumerate(new):
            first = datetime.fromtimestamp(due[stored], UTC)
            self._scheduler.add_job(self._ring, _Trigger(stored), id=stored, next_run_time=first)
            if number % 100 == 99:
                await asyncio.sleep(0)
        self._scheduler.resume()

    def close(self) -> None:
        self._scheduler.shutdown(wait=False)
