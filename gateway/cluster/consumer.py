"""The worker's side: taking ids from the streams, claiming their lanes, and working those off."""

import asyncio
from collections.abc import Mapping
from typing import Any

from gateway.cluster import claims
from gateway.cluster.streams import Streams
from profiles.base.tasks import Start, background, cancel_on
from profiles.context import HomeContext
from profiles.store.leases import Lease
from profiles.store.queue import DistributedQueue

MOST_AT_A_TIME = 8  # so that a burst is spread over the workers


class Consumer:
    def __init__(
        self,
        ctx: HomeContext,
        streams: Streams,
        lease: Lease,
        queues: Mapping[str, DistributedQueue[Any]],
    ) -> None:
        """`queues` has the queue behind each stream that this worker reads."""
        self._db, self._clock = ctx.db, ctx.clock
        self._streams, self._lease, self._queues = streams, lease, queues
        self._slots = ctx.settings.cluster.slots
        self._retry_on_store_error = ctx.retry_on_store_error
        self._running: dict[str, set[str]] = {stream: set() for stream in queues}
        self._freed = asyncio.Condition()
        self._draining, self._drained = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        await claims.register(self._db, self._lease, self._queues)
        async with background() as start:
            await cancel_on(self._draining.wait(), self._read_all(start))
            async with self._freed:
                await self._freed.wait_for(lambda: not any(self._running.values()))
        self._drained.set()

    async def drain(self, seconds: float) -> None:
        """Take no more, and give what runs that long to end."""
        self._draining.set()
        await self._clock.wait(self._drained, seconds)

    async def _read_all(self, start: Start) -> None:
        async with asyncio.TaskGroup() as tasks:
            for stream in self._queues:
                tasks.create_task(self._read(stream, start))

    async def _read(self, stream: str, start: Start) -> None:
        running, retry_on_store_error = (
            self._running[stream],
            self._retry_on_store_error,
        )
        while True:
            async with self._freed:
                await self._freed.wait_for(lambda: len(running) < self._slots)
            most = min(self._slots - len(running), MOST_AT_A_TIME)
            offered = await retry_on_store_error(self._streams.take, stream, most)
            if offered and (lanes := await retry_on_store_error(self._still_open, stream, offered)):
                now = self._clock.now()
                for work in await retry_on_store_error(
                    claims.claim, self._db, self._lease, lanes, now
                ):
                    running.add(work)
                    start(self._run_lane(stream, work, lanes[work]))

    async def _still_open(self, stream: str, offered: list[str]) -> dict[str, Any]:
        waiting = await self._queues[stream].waiting()
        taken = await claims.unavailable(self._db, self._clock.now()) | self._running[stream]
        return {work: waiting[work] for work in offered if work in waiting and work not in taken}

    async def _run_lane(self, stream: str, work: str, lane: Any) -> None:
        dispatcher = self._queues[stream].dispatcher
        await dispatcher.run_lane(lane)
        await self._retry_on_store_error(
            claims.release, self._db, self._lease, work, dispatcher.topic
        )
        self._running[stream].remove(work)
        async with self._freed:
            self._freed.notify_all()
