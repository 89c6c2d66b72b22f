"""What any command says when it is mistyped, or the machine is at fault."""

import errno
import os
import re
import sys

import pytest

from adapters import control_socket
from hermes.cli import main
from profiles.base.tasks import background
from tests.bot import database_in
from tests.commands import hermes


@pytest.fixture
def failure(monkeypatch):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["hermes", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code

    return run


pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["stup"], "Did you mean `hermes setup`?"),
        (["cron", "lst"], "Did you mean `hermes cron list`?"),
        (["send", "terminal:default", "hello", "[/you]"], "does not take '[/you]'. See `hermes"),
    ],
)
def test_an_extra_argument(failure, capsys, monkeypatch, words, expected):
    monkeypatch.setenv("COLUMNS", "200")
    assert failure(*words) == 2
    assert expected in capsys.readouterr().err


def test_help_also_works_as_a_command(failure, capsys):
    assert not failure("help", "gateway", "install")
    assert "Usage: hermes gateway install" in capsys.readouterr().out


def test_another_users_home(failure, monkeypatch):
    async def refused(*_, **__):  # root, who may run this test, is never refused
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(control_socket.asyncio, "open_unix_connection", refused)
    assert "Run this as the user who owns the home" in failure("gateway", "status")


def test_arguments_that_the_system_cannot_take(failure, home):
    # From Python 3.14, a path that is too long simply does not exist.
    assert re.search("File name too long|is not a home", failure("import", "a" * 300))
    assert "UTF-8" in failure("people", "revoke", os.fsdecode(b"caf\xe9"))


@pytest.mark.sqlite
async def test_a_database_that_is_damaged_within(home):
    async with database_in(home) as db:
        pages = await db.all("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'outbox'")
        size = await db.value("PRAGMA page_size")
    with home.database.open("r+b") as file:
        for (page,) in pages:
            file.seek((page - 1) * size)
            file.write(b"\xff" * size)
    ran = await hermes("outbox")
    assert (ran.code, "is damaged" in ran.err, "backup" in ran.err) == (1, True, True)


@pytest.mark.sqlite
async def test_what_is_stored_has_not_failed_if_the_gateway_cannot_be_woken(home):
    async def hang_up(*_):
        pass

    async with background() as start, control_socket.serve(home, {"signal": hang_up}, start):
        ran = await hermes("send", "terminal:default", "hello")
    assert (ran.code, "Queued" in ran.out, "Restart it" in ran.err) == (0, True, True)
