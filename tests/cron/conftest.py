import pytest

from tests.cron.jobs import on_monday_at_seven


@pytest.fixture
async def bot(idle_bot):
    return await on_monday_at_seven(idle_bot)
