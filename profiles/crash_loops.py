"""The detection of crash loops: work that kills the process each time that it runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from profiles.base.clock import Clock

MAX_CRASHES = 3
MAX_CRASHES_WITH_EXTRA_ATTEMPTS = 10
QUIET_SECONDS = 12
QUIET_SECONDS_WITH_EXTRA_ATTEMPTS = 60


def is_crash_loop(crashes: int, *, extra_attempts: bool) -> bool:
    return crashes >= (MAX_CRASHES_WITH_EXTRA_ATTEMPTS if extra_attempts else MAX_CRASHES)


class CrashLoopGuard:
    """The guard of the last attempt at a message, job run or task that has crashed the process.

    The last attempt waits until the process has lived for a while without that work, and runs
    beside no other last attempt. If the process dies during the wait, something else is killing
    it, so the work gets extra attempts. The column `excused` stores that.
    """

    def __init__(self, clock: Clock, warm_up: Callable[[], Awaitable[None]]) -> None:
        self._clock, self._warm_up = clock, warm_up
        self._alone = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def isolating(
        self,
        crashes: int,
        set_extra_attempts: Callable[[bool], Awaitable[None]],
        *,
        extra_attempts: bool,
    ) -> AsyncIterator[None]:
        """Around one attempt. `set_extra_attempts` commits whether the work gets extra attempts."""
        if crashes:
            await self._warm_up()  # a crash during start-up must not count against it
        if crashes + 1 != (MAX_CRASHES_WITH_EXTRA_ATTEMPTS if extra_attempts else MAX_CRASHES):
            yield
            return
        if extra_attempts:
            await self._clock.sleep(QUIET_SECONDS_WITH_EXTRA_ATTEMPTS)
        else:
            await set_extra_attempts(True)
            await self._clock.sleep(QUIET_SECONDS)
            await set_extra_attempts(False)
        async with self._alone:
            yield
