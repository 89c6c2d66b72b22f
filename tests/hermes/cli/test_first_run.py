import asyncio
import contextlib
import os
import pty
import signal
import sys
from pathlib import Path

import pytest

from hermes.cli.first_run import ensure_model
from profiles.errors import HermesError
from profiles.home import Home
from profiles.settings.load import load_settings
from tests.standins.model import ModelServer
from tests.waiting import until

KEY, WRONG_KEY = "sk-right-0123456789", "sk-wrong-0123456789"
PROGRAM = """
import asyncio, sys
from hermes.cli.first_run import ensure_model
from profiles.errors import HermesError
from profiles.home import Home
try:
    print("Ready:", asyncio.run(ensure_model(Home.from_environment())).model.name)
except HermesError as error:
    sys.exit(str(error))
"""


class Terminal:
    """`ensure_model` in a process of its own, on a real pty."""

    screen = ""
    _seen = 0

    async def __aenter__(self):
        self._ours, theirs = pty.openpty()
        os.set_blocking(self._ours, False)
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", PROGRAM),
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            cwd=Path(__file__).parents[3],
            start_new_session=True,
        )
        os.close(theirs)
        return self

    async def __aexit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
        os.close(self._ours)

    async def shows(self, text):
        def appeared():
            with contextlib.suppress(OSError):
                self.screen += os.read(self._ours, 65536).decode()
            return text in self.screen[self._seen :]

        await until(appeared)
        self._seen = self.screen.index(text, self._seen) + len(text)

    async def answer(self, question, line):
        await self.shows(question)
        os.write(self._ours, f"{line}\n".encode())


async def test_it_asks_until_the_model_answers_and_then_saves(home):
    async with ModelServer(key=KEY) as server, Terminal() as terminal:
        await terminal.answer("Endpoint", f"{server.url}/v1/")
        await terminal.answer("API key", WRONG_KEY)
        await terminal.answer("Model", "small")
        await terminal.shows("Try again")
        assert not home.config.exists()
        assert not home.env_file.exists()
        await terminal.answer("Endpoint [", "")
        await terminal.answer("API key", KEY)
        await terminal.answer("Model [small]", "")
        await terminal.shows("Ready: small")
    model = load_settings(home).model
    assert (model.base_url, model.api_key.get_secret_value()) == (f"{server.url}/v1", KEY)
    assert len(server.requests) == 2
    assert KEY not in terminal.screen + home.config.read_text()
    assert WRONG_KEY not in terminal.screen


async def test_an_interrupt_at_a_question_stops_it(home):
    async with Terminal() as terminal:
        await terminal.answer("Endpoint", "not an address")
        await terminal.answer("API key", "")
        await terminal.answer("Model", "small")
        await terminal.shows("starts with http://")
        await terminal.shows("Endpoint")
        terminal.process.send_signal(signal.SIGINT)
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
