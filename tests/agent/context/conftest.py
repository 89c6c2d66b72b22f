import pytest

from tests.agent.context.harness import AgentHarness


@pytest.fixture
async def harness(idle_bot, model):
    """A session on an 8,000-token window."""
    model.window = 8000
    return await AgentHarness(await idle_bot.start(connected=False)).begin()
