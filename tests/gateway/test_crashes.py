"""A short form of `python -m benchmarks.crashes`."""

import pytest

from tests.crashes import CrashRun


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_nothing_is_lost_or_repeated_through_kills_and_faults(trio):
    crashes = CrashRun(
        trio.home, trio.model, trio.servers, people=3, topics=2, outage_seconds=4, seed=1
    )
    assert await crashes.run(kills=5) == {}
    assert crashes.counts["messages"] > 9 and crashes.counts["job runs"] == 6
