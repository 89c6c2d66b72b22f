"""Retries of work on the database."""

import logging
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

from profiles.base.clock import Clock
from profiles.base.retry import retrying
from profiles.store.database import StoreError

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
RETRY_SECONDS = 0.5
QUIET_SECONDS = 30

log = logging.getLogger(__name__)


class StoreRetry:
    """A retry policy that waits out a full disk, a lock or an outage, without filling the log."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._logged_at = -math.inf

    async def retry_on_store_error(
        self, attempt: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments
    ) -> T:
        return await retrying(
            self._clock, lambda: attempt(*arguments), on=StoreError, pause=self._pause
        )

    def _pause(self, error: StoreError) -> float:
        if self._clock.now() - self._logged_at > QUIET_SECONDS:
            self._logged_at = self._clock.now()
            log.warning("%s", error)
        return RETRY_SECONDS
