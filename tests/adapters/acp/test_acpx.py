"""The real command, driven by a client that shares no code with it."""

import json
import os
import shlex
import sys

import pytest

from tests import node
from tests.bot import write_settings
from tests.commands import HERMES, hermes, hermes_process
from tests.standins.model import Call


async def acpx(project, *words):
    """The exit code, and the protocol's messages in both directions."""
    ran = await hermes_process(
        *("--agent", shlex.join([HERMES, "acp"]), "--cwd", str(project), "--format", "json"),
        *words,
        command=node.program("acpx"),
        env=os.environ | {"HOME": str(project.parent)},  # it keeps its sessions there
    )
    assert "Traceback" not in ran.err
    return ran.code, [json.loads(line) for line in ran.out.splitlines()]


def updates(messages, kind):
    found = (each.get("params", {}).get("update", {}) for each in messages)
    return [update for update in found if update.get("sessionUpdate") == kind]


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_with_no_gateway_it_opens_the_home_and_does_a_whole_job(home, model, project):
    write_settings(home, model, boundaries={"require_confirmation_for": "write"})
    model.answers(
        Call("todo", todos=[{"content": "Mend it"}]),
        Call("patch", path="main.py", old_string="helo", new_string="hello"),
        "It is mended now, and says hello.",
    )
    code, messages = await acpx(project, "--approve-all", "exec", "Mend the typo")
    assert code == 0
    assert (project / "main.py").read_text() == "print('hello')\n"
    assert [m for m in messages if m.get("method") == "session/request_permission"]
    assert updates(messages, "plan")[0]["entries"][0]["content"] == "Mend it"
    assert [update["kind"] for update in updates(messages, "tool_call")] == ["think", "edit"]
    chunks = [update["content"]["text"] for update in updates(messages, "agent_message_chunk")]
    assert "".join(chunks) == "It is mended now, and says hello."


async def test_without_the_sdk_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "acp", None)
    ran = await hermes("acp")
    assert ran.code == 1
    assert "uv tool install '.[acp]'" in ran.err
