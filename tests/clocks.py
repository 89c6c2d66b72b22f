"""Clocks that spare tests the waiting."""

import asyncio
import contextlib

from profiles.clock import Clock


class MovableClock(Clock):
    """Runs like the real one, and jumps ahead when told to."""

    def __init__(self, start=None):
        self._offset = 0 if start is None else start - super().now()
        self._waits = {}

    def now(self):
        return super().now() + self._offset

    def advance(self, seconds):
        self._offset += seconds
        for timeout, deadline in self._waits.items():
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + deadline - self.now())

    async def wait(self, event, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds) as timeout:
                self._waits[timeout] = self.now() + seconds
                try:
                    await event.wait()
                finally:
                    del self._waits[timeout]
        return event.is_set()


class InstantClock(MovableClock):
    """Sleeping takes no time, and is noted in `slept`."""

    def __init__(self, start=None):
        super().__init__(start)
        self.slept = []

    async def sleep(self, seconds):
        self.slept.append(seconds)
        self.advance(seconds)
        await asyncio.sleep(0)
