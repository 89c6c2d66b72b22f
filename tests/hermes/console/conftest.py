import aiohttp
import pytest

from tests.hermes.console.visiting import ConsoleClient, link_of


@pytest.fixture
async def link(idle_bot):
    await idle_bot.start(console={"enabled": True, "port": 0})
    return await link_of(idle_bot)


@pytest.fixture
def bot(idle_bot, link):
    return idle_bot


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def visitor(http, link):
    return ConsoleClient(http, link)
