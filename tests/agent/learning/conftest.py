from datetime import datetime

import pytest

from tests.agent.learning.learning_bot import LearningBot
from tests.clocks import MovableClock


@pytest.fixture
async def learner(idle_bot):
    idle_bot.clock = MovableClock(datetime.fromisoformat("2037-01-05T07:00Z").timestamp())
    return await LearningBot(idle_bot).start()
