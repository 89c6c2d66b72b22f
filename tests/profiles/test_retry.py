from itertools import islice

import pytest

from profiles.base.clock import Clock
from profiles.base.errors import Unreachable
from profiles.base.retry import backoff, retrying


class RecordingClock(Clock):
    def __init__(self):
        self.pauses = []

    async def sleep(self, seconds):
        self.pauses.append(seconds)


def failing_with(*errors):
    left = list(errors)

    async def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return attempt


async def test_each_failure_is_followed_by_its_pause():
    clock, attempt = RecordingClock(), failing_with(Unreachable("a", 7), Unreachable("b"))
    assert await retrying(clock, attempt, on=Unreachable, pause=lambda e: e.after or 1) == "done"
    assert clock.pauses == [7, 1]


async def test_another_error_is_not_retried():
    with pytest.raises(KeyError):
        await retrying(RecordingClock(), failing_with(KeyError()), on=OSError, pause=lambda _: 1)


def test_backoff_doubles_up_to_its_longest_pause():
    assert list(islice(backoff(), 7)) == [0.25, 0.5, 1, 2, 4, 5, 5]
    assert list(islice(backoff(1, 30), 7)) == [1, 2, 4, 8, 16, 30, 30]
