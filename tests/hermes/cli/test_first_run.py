import signal
import sys

import pytest

from hermes.cli.first_run import ensure_model
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.settings.load import load_settings
from tests.standins.model import ModelServer
from tests.terminal import Terminal

KEY, WRONG_KEY = "sk-right-0123456789", "sk-wrong-0123456789"
PROGRAM = """
import asyncio, sys
from hermes.cli.first_run import ensure_model
from profiles.base.errors import HermesError
from profiles.home import Home
try:
    print("Ready:", asyncio.run(ensure_model(Home.from_environment())).model.name)
except HermesError as error:
    sys.exit(str(error))
"""


def first_run():
    return Terminal("-c", PROGRAM, command=sys.executable)


async def test_it_asks_until_the_model_answers_and_then_saves(home):
    async with ModelServer(key=KEY) as server, first_run() as terminal:
        await terminal.answer("endpoint", f"{server.url}/v1/")
        await terminal.answer("API key", WRONG_KEY)
        await terminal.answer("Model", "small")
        await terminal.shows("Try again")
        assert not home.config.exists()
        assert not home.env_file.exists()
        await terminal.answer("endpoint [", "")
        await terminal.answer("API key", KEY)
        await terminal.answer("Model [small]", "")
        await terminal.shows("Ready: small")
    model = load_settings(home).model
    assert (model.base_url, model.api_key.get_secret_value()) == (f"{server.url}/v1", KEY)
    assert len(server.requests) == 2
    assert KEY not in terminal.screen + home.config.read_text()
    assert WRONG_KEY not in terminal.screen


async def test_an_interrupt_at_a_question_stops_it(home):
    async with first_run() as terminal:
        await terminal.answer("endpoint", "localhost:8000")
        await terminal.shows("starts with http://")
        await terminal.shows("endpoint")
        terminal.process.send_signal(signal.SIGINT)
        await terminal.answer("", "")  # a signal just before the read is seen only after it
        await terminal.shows("No model is set. Set HERMES_BASE_URL")
        assert await terminal.process.wait() == 1
    assert not home.config.exists()


async def test_without_a_terminal_it_says_what_to_set(tmp_path, monkeypatch):
    home = Home(tmp_path / "absent")
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(HermesError, match="HERMES_BASE_URL, HERMES_API_KEY and HERMES_MODEL"):
        await ensure_model(home)
    monkeypatch.setenv("HERMES_MODEL", "small")
    assert (await ensure_model(home)).model.name == "small"
    assert not home.root.exists()
