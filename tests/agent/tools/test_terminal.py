import json
from dataclasses import asdict

import pytest

from agent.sandbox import Kind, Sandbox
from agent.tool import Action, Effect, Output
from agent.tools.terminal import terminal_tool
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.people.identity import Role
from profiles.settings.sections import SandboxSettings
from tests.agent.contexts import call, tool_context
from tests.agent.sandbox.shells import loopback_egress, require, sandbox_with
from tests.standins.server import Server


@pytest.fixture
async def sandbox():
    return sandbox_with(kind=await require("auto"))


@pytest.fixture
def without_bubblewrap(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{tmp_path}")
    return lambda **settings: Sandbox(SandboxSettings(**settings), loopback_egress(), Clock())


def action(sandbox, context):
    tool = terminal_tool(sandbox)
    return tool.action_of(tool.arguments(command="ls"), context)


def test_the_schema_is_small():
    assert len(json.dumps(asdict(terminal_tool(sandbox_with()).schema()))) < 450


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo é; echo err >&2; cat", Output("é\nerr")),
        ("true", Output("[No output]")),
        ("echo no; exit 3", Output("no\n[Exit code 3]", failed=True)),
        ("kill -9 $$", Output("[Exit code 137]", failed=True)),
        ("echo payment received", Output("payment received")),
        ("echo received/a.txt", Output("received/a.txt", untrusted=True)),
    ],
)
async def test_what_the_model_is_told(sandbox, home, command, expected):
    assert await call(terminal_tool(sandbox), tool_context(home), command=command) == expected


async def test_a_timeout_is_a_failure(sandbox, home):
    output = await call(
        terminal_tool(sandbox), tool_context(home), command="sleep 50", timeout=1e-3
    )
    assert output == Output("[Timed out, and was stopped.]", failed=True)


async def test_output_is_untrusted_once_the_network_is_used(sandbox, home):
    class Empty(Server):
        def routes(self):
            return []

    async with Empty() as server:
        command = f"curl -sS {server.url.replace('127.0.0.1', 'allowed.test')}"
        output = await call(terminal_tool(sandbox), tool_context(home), command=command)
    assert output == Output("404: Not Found", untrusted=True, fetched="404: Not Found")


async def test_arguments_stay_text(sandbox, home):
    arguments = ["$(echo no); *", "--help", ""]
    finished = await sandbox.run(
        tool_context(home).profile,
        'printf "<%s>" "$@"',
        arguments=arguments,
        timeout=60,
        role=Role.MEMBER,
    )
    assert finished.output == "<$(echo no); *><--help><>"


@pytest.mark.parametrize(
    ("text", "cause"), [("\0", "NUL"), ("\ud800", "Unicode"), ("x" * 2**17, "128 KB")], ids=range(3)
)
async def test_text_that_no_shell_can_take_is_explained(home, text, cause):
    with pytest.raises(HermesError, match=cause):
        await sandbox_with().run(tool_context(home).profile, text, timeout=60, role=Role.OWNER)


async def test_a_confined_call_is_declared_so(sandbox, home):
    assert action(sandbox, tool_context(home)) == Action(Effect.IRREVERSIBLE, "shell", "ls")


async def test_landlock_takes_over_where_bubblewrap_cannot_start(without_bubblewrap, tmp_path):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho No permissions to create a namespace; exit 1")
    (tmp_path / "bwrap").chmod(0o700)
    await require("landlock")
    assert await without_bubblewrap().kind() is Kind.LANDLOCK


async def test_with_no_sandbox_members_have_no_shell_and_owners_are_asked(without_bubblewrap, home):
    sandbox, owner = without_bubblewrap(kind="bubblewrap"), tool_context(home)
    assert await sandbox.unconfined(owner.profile, Role.OWNER)
    assert await sandbox.kind() is Kind.NONE
    assert (await call(terminal_tool(sandbox), owner, command="echo hi")).text == "hi"
    with pytest.raises(HermesError, match="no sandbox"):
        await call(terminal_tool(sandbox), tool_context(home, "ada", Role.MEMBER), command="true")
    with pytest.raises(HermesError, match="no sandbox"):
        await sandbox.run(owner.profile, "true", timeout=60, read_only=True, role=Role.OWNER)


async def test_the_sandbox_is_off_only_for_the_owner_in_their_own_profile(sandbox, home):
    sandbox = sandbox_with(off_for_owner=True)
    home.env_file.write_text("canary")
    assert not await sandbox.unconfined(tool_context(home).profile, Role.OWNER)

    async def reads_secrets(name, role, read_only=False):
        profile = tool_context(home, name).profile
        command = "cat ../../../.env"
        finished = await sandbox.run(profile, command, timeout=60, role=role, read_only=read_only)
        return finished.output == "canary"

    assert await reads_secrets("default", Role.OWNER)
    assert not await reads_secrets("default", Role.OWNER, read_only=True)
    assert not await reads_secrets("default", Role.MEMBER)
    assert not await reads_secrets("group", Role.OWNER)
