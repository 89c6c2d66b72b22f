import asyncio

import pytest

from profiles.base.tasks import cancel_on


async def test_a_failure_comes_as_itself_and_leaves_its_task_uncancelled():
    async def fail():
        raise OSError("gone")

    with pytest.raises(OSError, match="gone"):
        await cancel_on(fail(), asyncio.Event().wait())
    assert asyncio.current_task().cancelling() == 0


async def test_a_cancellation_is_not_lost_to_a_failure_at_the_same_moment():
    async def fail():
        task.cancel()
        raise OSError("gone")

    task = asyncio.create_task(cancel_on(fail(), asyncio.Event().wait()))
    await asyncio.gather(task, return_exceptions=True)
    assert task.cancelled()
