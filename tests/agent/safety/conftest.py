import pytest

from tests.agent.safety.helpers import Collector


@pytest.fixture
async def news():
    """The site that people read."""
    async with Collector() as site:
        yield site


@pytest.fixture
async def other():
    """A site that nobody has named."""
    async with Collector() as site:
        yield site
