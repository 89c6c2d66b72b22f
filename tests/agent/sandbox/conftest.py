import os
import time

import pytest

from tests.agent.sandbox.shells import Shell, require


@pytest.fixture(params=["bubblewrap", "landlock"])
async def kind(request):
    return await require(request.param)


@pytest.fixture(params=["bubblewrap", "landlock", "off"])
async def any_kind(request):
    return await require(request.param)


@pytest.fixture
def shell(kind, home):
    return Shell(kind, home)


@pytest.fixture
def mark():
    """A number of seconds that no other `sleep` on the machine has."""
    return f"100.{os.getpid()}{time.monotonic_ns()}"
