"""Retries that go on until they work, with their pauses on the injected clock."""

from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from profiles.base.clock import Clock

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


async def retrying(
    clock: Clock, attempt: Callable[[], Awaitable[T]], *, on: type[E], pause: Callable[[E], float]
) -> T:
    """Call `attempt` until it does not raise `on`. `pause` gives the seconds after each failure."""
    while True:
        try:
            return await attempt()
        except on as error:
            seconds = pause(error)
        await clock.sleep(seconds)


def backoff(first: float = 0.25, longest: float = 5) -> Iterator[float]:
    """Pauses that double up to `longest`, and stay there."""
    pause = first
    while True:
        yield pause
        pause = min(2 * pause, longest)
