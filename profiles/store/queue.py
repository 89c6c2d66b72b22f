"""Working off a queue in the database: in order within a lane, lanes side by side."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterable
from typing import Generic, TypeVar

from profiles.clock import Clock
from profiles.store.database import Database, StoreError

Lane = TypeVar("Lane", bound=Hashable)
PAUSE_AFTER_FAULT = 5

log = logging.getLogger(__name__)


class Dispatcher(Generic[Lane]):
    """Keeps one task running `work` for each lane that `waiting` names, and none when idle."""

    def __init__(
        self,
        db: Database,
        clock: Clock,
        topic: str,
        waiting: Callable[[], Awaitable[Iterable[Lane]]],
        work: Callable[[Lane], Awaitable[None]],
    ) -> None:
        self._db, self._clock, self._topic = db, clock, topic
        self._waiting, self._work = waiting, work
        self._active: set[Lane] = set()
        self._wake = asyncio.Event()
        self._idle = asyncio.Event()

    async def run(self) -> None:
        with self._db.signals.listen(self._topic, self._wake):
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._wake.clear()
                    for lane in await self._unattended():
                        self._active.add(lane)
                        self._idle.clear()
                        tasks.create_task(self._attend(lane))
                    if not self._active and not self._wake.is_set():
                        self._idle.set()
                    await self._wake.wait()

    async def settle(self, seconds: float) -> None:
        """Wait until there is no more to do, at most `seconds`."""
        self._idle.clear()
        self._wake.set()
        await self._clock.wait(self._idle, seconds)

    async def _unattended(self) -> list[Lane]:
        while True:
            try:
                return [lane for lane in await self._waiting() if lane not in self._active]
            except StoreError as error:
                log.error("%s", error)
                await self._clock.sleep(PAUSE_AFTER_FAULT)

    async def _attend(self, lane: Lane) -> None:
        try:
            await self._work(lane)
        except Exception:  # the lane's rows are still in the database, and are tried again
            log.exception("%s: lane %s failed", self._topic, lane)
            await self._clock.sleep(PAUSE_AFTER_FAULT)
        finally:
            self._active.remove(lane)
            self._wake.set()  # a row may have come after the lane last looked
