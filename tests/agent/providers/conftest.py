from contextlib import AsyncExitStack

import pytest

from agent.providers.resolve import open_model
from profiles.settings.schema import Settings
from tests.clocks import InstantClock
from tests.standins.model import ModelServer


@pytest.fixture
def clock():
    return InstantClock()


@pytest.fixture
async def enter():
    async with AsyncExitStack() as stack:
        yield stack.enter_async_context


@pytest.fixture
async def server(enter):
    return await enter(ModelServer(key="sk-right-key"))


@pytest.fixture
def connect(enter, clock):
    return lambda model, **more: enter(open_model(Settings(model=model, **more), clock))


@pytest.fixture
async def models(server, connect):
    return await connect(server.settings())
