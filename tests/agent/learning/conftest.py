from datetime import datetime

import pytest

from tests.agent.learning.school import School
from tests.clocks import MovableClock


@pytest.fixture
async def school(idle_bot):
    idle_bot.clock = MovableClock(datetime.fromisoformat("2037-01-05T07:00Z").timestamp())
    return await School(idle_bot).start()
