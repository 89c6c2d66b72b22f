"""APScheduler, which wakes the gateway at the moment that a job is due.

It keeps no state that matters: whoever is woken asks the database what is due. It is given
moments and not schedules, as its CronTrigger departs from cron on weekdays and clock changes.
"""

import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.triggers.date import DateTrigger


class Timer:
    """One wake-up for each moment, however many jobs share it."""

    def __init__(self, on_due: Callable[[], None]) -> None:
        self._on_due = on_due
        logging.getLogger("apscheduler").setLevel(logging.WARNING)
        self._scheduler = AsyncIOScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},  # calls `on_due` on the loop, without a task
            job_defaults={"misfire_grace_time": None},
        )
        self._scheduler.start()

    def add(self, moments: Iterable[float]) -> None:
        """None is ever taken back, since a spare wake-up is harmless."""
        for moment in moments:
            if not self._scheduler.get_job(str(moment)):
                trigger = DateTrigger(datetime.fromtimestamp(moment, UTC), UTC)
                self._scheduler.add_job(self._on_due, trigger, id=str(moment))

    def close(self) -> None:
        self._scheduler.shutdown(wait=False)
