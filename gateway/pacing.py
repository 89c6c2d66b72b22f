"""Rates and pauses."""

import itertools
from collections.abc import Iterator

from profiles.clock import Clock

MAX_PAUSE = 5


def backoff() -> Iterator[float]:
    """The pauses between tries while something is down."""
    return itertools.chain((0.25, 0.5, 1, 2, 4), itertools.repeat(MAX_PAUSE))


class Stopwatch:
    """Seconds that never run backwards, so that setting the clock back lengthens no wait."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._read_at = self._set_back = 0.0

    def read(self) -> float:
        now = self._clock.now()
        self._set_back += max(0, self._read_at - now)
        self._read_at = now
        return now + self._set_back


class Buckets:
    """A token bucket for each key, kept as the time at which it will be full again."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._stopwatch = clock, Stopwatch(clock)
        self._full_at: dict[str, float] = {}
        self._prune_at = 1024

    def reserve(self, key: str, per_second: float, burst: float) -> float:
        """Take a token, and return the seconds to wait before using it."""
        now = self._stopwatch.read()
        if len(self._full_at) >= self._prune_at:
            self._full_at = {key: at for key, at in self._full_at.items() if at > now}
            self._prune_at = 1024 + 2 * len(self._full_at)
        self._full_at[key] = max(self._full_at.get(key, now), now) + 1 / per_second
        return max(0, self._full_at[key] - now - max(burst, 1) / per_second - 1e-6)

    async def take(self, key: str, per_second: float) -> None:
        """Wait for a token from a bucket that holds a second's worth."""
        if wait := self.reserve(key, per_second, per_second):
            await self._clock.sleep(wait)

    def take_spare(self, key: str, per_second: float) -> bool:
        """Take a token only if that leaves the bucket about half full."""
        if self._full_at.get(key, 0) - self._stopwatch.read() > 0.5:
            return False
        self.reserve(key, per_second, per_second)
        return True
