"""Clocks that spare tests the waiting."""

import asyncio
import contextlib

from profiles.base.clock import Clock

NOON = 2_000_030_400  # UTC, for a test that must not meet the turn of a day


class MovableClock(Clock):
    """A clock that runs like the real one, and that a test can move ahead."""

    def __init__(self, start=None):
        self._offset = 0 if start is None else start - super().now()
        self._waits = {}

    def now(self):
        return super().now() + self._offset

    def advance(self, seconds):
        self._offset += seconds
        for timeout, deadline in self._waits.items():
            if not timeout.expired():
                timeout.reschedule(self._end_of(deadline))

    def set_by(self, seconds):
        """As an operator or a waking machine does: no wait ends sooner or later for it."""
        self._offset += seconds
        self._waits = {timeout: deadline + seconds for timeout, deadline in self._waits.items()}

    def _end_of(self, deadline):
        """On the loop's clock."""
        return asyncio.get_running_loop().time() + deadline - self.now()

    async def wait(self, event, seconds):
        deadline = self.now() + seconds
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(self._end_of(deadline)) as timeout:
                self._waits[timeout] = deadline
                try:
                    await event.wait()
                finally:
                    del self._waits[timeout]
        return event.is_set()


class StillClock(MovableClock):
    """A clock that only the test moves, so whatever it does in between takes no time."""

    def __init__(self, start=None):
        super().__init__()
        self._start = super().now() if start is None else start

    def now(self):
        return self._start + self._offset

    def _end_of(self, deadline):
        return super()._end_of(deadline) if deadline <= self.now() else None


class InstantClock(MovableClock):
    """A clock on which sleeping takes no time, and is noted in `slept`."""

    def __init__(self, start=None):
        super().__init__(start)
        self.slept = []

    async def sleep(self, seconds):
        self.slept.append(seconds)
        self.advance(seconds)
        await asyncio.sleep(0)
