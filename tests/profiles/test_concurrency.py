import asyncio

import pytest

from profiles.concurrency import unless


async def test_a_failure_comes_as_itself_and_leaves_its_task_uncancelled():
    async def fail():
        raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        await unless(fail(), asyncio.Event().wait())
    assert asyncio.current_task().cancelling() == 0
