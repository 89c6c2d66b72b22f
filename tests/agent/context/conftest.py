import pytest

from tests.agent.context.talking import Talk


@pytest.fixture
async def talk(idle_bot, model):
    """A session on an 8,000-token window."""
    model.window = 8000
    return await Talk(await idle_bot.start(connected=False)).begin()
