"""A cache of answers that go stale within seconds."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Hashable
from typing import Any, TypeVar

from profiles.base.clock import Clock

T = TypeVar("T")


class BriefCache:
    """A cache that asks one question at a time for each key, and keeps any answer but False."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._answers: dict[Hashable, tuple[float, Any]] = {}
        self._locks = weakref.WeakValueDictionary[Hashable, asyncio.Lock]()

    async def get(
        self, key: Hashable, ask: Callable[[], Awaitable[T]], *, fresh: bool = False
    ) -> T:
        async with self._locks.setdefault(key, asyncio.Lock()):
            now = self._clock.now()
            self._answers = {
                k: v for k, v in self._answers.items() if 0 <= now - v[0] < self._seconds
            }
            if key in self._answers and not fresh:
                kept: T = self._answers[key][1]
                return kept
            self._answers.pop(key, None)
            if (answer := await ask()) is not False:
                self._answers[key] = now, answer
            return answer
