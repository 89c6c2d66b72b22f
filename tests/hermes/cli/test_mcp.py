"""`hermes mcp`."""

import io
import json
import shlex

import pytest

from profiles.settings.load import load_settings
from tests.agent.mcp.programs import Program
from tests.bot import OWNER
from tests.commands import hermes

CONFIG = "# Mine\nmodel:\n  name: m  # the small one\n"
PASTED = """mcp_servers: {
  "first": {"type": "stdio", "command": "npx", "args": ["-y", "@some/server", "--port", 80]},
  "second": {"type": "http", "url": "https://mcp.example.test/mcp/?key=k", "headers": {}},
  "third": {
    "command": "uvx",
    "env": {"THIRD_TOKEN": "${THIRD_TOKEN}"}
  }
}
"""


async def test_a_server_is_added_tested_and_removed_without_a_trace(home, tmp_path, monkeypatch):
    home.config.write_text(CONFIG)
    program = Program(tmp_path / "notes", "--odd", "a, b: #c")
    monkeypatch.setattr("sys.stdin", io.StringIO("typed-at-the-prompt\n"))
    options = ("--env", "NOTES_TOKEN", "--env", "MODE=fast", "--profile", "work")
    assert (await hermes("mcp", "add", "notes", *options, "--", *program.words)).code == 0
    server = load_settings(home).mcp_servers["notes"]
    assert [server.command, *server.args] == program.words
    assert server.env["NOTES_TOKEN"].get_secret_value() == "typed-at-the-prompt"
    assert "typed-at-the-prompt" not in home.config.read_text()
    assert "MODE: fast" in home.config.read_text()
    assert "already" in (await hermes("mcp", "add", "notes", "other")).err

    ran = await hermes("mcp", "test", "notes")
    assert "mcp_notes_echo" in ran.out
    assert not program.alive()
    await hermes(*shlex.split(ran.out.splitlines()[-1])[1:])
    assert "echo" in load_settings(home).mcp_servers["notes"].read_only
    assert "no gateway" in (await hermes("mcp", "list")).out

    assert (await hermes("mcp", "remove", "notes")).code == 0
    assert home.config.read_text() == CONFIG + "mcp_servers:\n"
    assert not home.env_file.read_text()
    assert not load_settings(home).mcp_servers


@pytest.mark.parametrize("name", ["first", "second", "third"])
async def test_pasted_json_works_and_can_be_removed(home, name):
    home.config.write_text(PASTED)
    home.env_file.write_text("THIRD_TOKEN=written-by-hand\n")
    assert "key=k" not in (await hermes("mcp", "list")).out
    await hermes("mcp", "remove", name)
    header = ("--header", "Authorization: Bearer a-long-token")
    await hermes("mcp", "add", "fourth", "https://mcp.example.test/", *header)
    servers = load_settings(home).mcp_servers
    assert set(servers) == {"first", "second", "third", "fourth"} - {name}
    assert servers["fourth"].headers["Authorization"].get_secret_value() == "Bearer a-long-token"
    assert "written-by-hand" in home.env_file.read_text()


async def test_a_relative_path_keeps_its_folder(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "server.js").touch()
    await hermes("mcp", "add", "near", "node server.js")
    await hermes("mcp", "add", "far", "npx", "-y", "@some/server")
    servers = load_settings(home).mcp_servers
    assert (servers["near"].cwd, servers["near"].args) == (tmp_path, ("server.js",))
    assert (servers["far"].cwd, servers["far"].args) == (None, ("-y", "@some/server"))


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (("add", "a.b", "npx"), "cannot name a server"),
        (("add", "notes"), "NAME -- COMMAND"),
        (("add", "notes", "https://mcp.example.test", "--hedaer", "A: b"), "--help"),
        (("add", "notes", "ftp://mcp.example.test"), "http:// or https://"),
        (("add", "notes", "npx", "--header", "A: b"), "headers go with a url"),
        (("add", "notes", "npx", "--env", "=b"), "NAME=VALUE"),
        (("add", "notes", "npx", "--env", "KEY=${UNSET_KEY}"), "is not set"),
        (("remove", "notes"), "There is no server notes"),
        (("test", "notes"), "There is no server notes"),
    ],
)
async def test_bad_input_changes_nothing(home, words, remedy):
    home.config.write_text(CONFIG)
    ran = await hermes("mcp", *words)
    assert ran.code == 1
    assert remedy in ran.err
    assert home.config.read_text() == CONFIG
    assert not home.env_file.exists()


async def test_the_list_and_the_test_say_what_is_wrong(idle_bot, tmp_path):
    servers = {
        "good": Program(tmp_path / "good").settings(read_only="ecko"),
        "missing": {"command": str(tmp_path / "nothing")},
        "silent": Program(tmp_path / "silent", "slow").settings(connect_timeout=0.1),
        "off": {"command": "off", "enabled": False},
    }
    bot = await idle_bot.start(mcp_servers=servers)
    await bot.use(OWNER, "find_tools")
    rows = {row["name"]: row for row in json.loads((await hermes("mcp", "list", "--json")).out)}
    assert [row["state"] for row in rows.values()] == ["connected", "down", "down", "disabled"]
    assert "mcp_good_echo" in rows["good"]["tools"]
    assert "connect_timeout" in rows["silent"]["problem"]
    assert "No such file or directory" in (await hermes("mcp", "test", "missing")).err
    assert "read_only names 'ecko'" in (await hermes("mcp", "test", "good")).err
