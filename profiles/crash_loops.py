"""Telling work that kills the process from work that was only running when it died."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from profiles.base.clock import Clock

MAX_CRASHES = 3
MAX_CRASHES_IF_EXCUSED = 10
QUIET_SECONDS = 12
QUIET_SECONDS_IF_EXCUSED = 60


def is_to_blame(crashes: int, *, excused: bool) -> bool:
    return crashes >= (MAX_CRASHES_IF_EXCUSED if excused else MAX_CRASHES)


class CrashLoopGuard:
    """Messages, job runs and tasks that one more crash would get set aside.

    Such a last attempt is made only once the process has lived for a while without it, and beside
    no other last attempt. If the process dies during that first wait, something else is killing
    it: the suspect is excused, and gets several more attempts.
    """

    def __init__(self, clock: Clock, warm_up: Callable[[], Awaitable[None]]) -> None:
        self._clock, self._warm_up = clock, warm_up
        self._alone = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def isolating(
        self, crashes: int, excuse: Callable[[bool], Awaitable[None]], *, excused: bool
    ) -> AsyncIterator[None]:
        """Around one attempt. `excuse` commits whether the work is excused."""
        if crashes:
            await self._warm_up()  # a crash during start-up must not count against it
        if crashes + 1 != (MAX_CRASHES_IF_EXCUSED if excused else MAX_CRASHES):
            yield
            return
        if excused:
            await self._clock.sleep(QUIET_SECONDS_IF_EXCUSED)
        else:
            await excuse(True)
            await self._clock.sleep(QUIET_SECONDS)
            await excuse(False)
        async with self._alone:
            yield
