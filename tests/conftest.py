import os

import pytest
from hypothesis import HealthCheck, settings

from profiles.home import Home
from tests.bot import Bot
from tests.standins.model import ModelServer
from tests.standins.telegram import TelegramServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """Keep the developer's own home, tokens and proxies out of every test."""
    for name in list(os.environ):
        ours = name.startswith(("HERMES_", "TELEGRAM_", "DISCORD_", "SLACK_"))
        if ours or name.upper().endswith(("_PROXY", "_API_KEY")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HERMES_HOME", str(tmp_path / "home"))


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    home.create()
    return home


@pytest.fixture
async def model():
    async with ModelServer() as server:
        yield server


@pytest.fixture
async def telegram():
    async with TelegramServer() as server:
        yield server


@pytest.fixture
async def idle_bot(home, model, telegram):
    """On Telegram, and not started yet: `await idle_bot.start(**settings)`."""
    bot = Bot(home, model, telegram)
    yield bot
    await bot.stop()


@pytest.fixture
async def bot(idle_bot):
    return await idle_bot.start()
