"""Hooks in a running gateway, as functions of a plugin and as shell commands."""

import contextlib
import json
from pathlib import Path

import pytest

from tests.bot import ALICE, OWNER
from tests.commands import hermes
from tests.plugins import install
from tests.standins.model import Call, Refuse
from tests.waiting import until

EVENTS = (
    "message_received session_start pre_llm_call post_llm_call pre_tool_call post_tool_call "
    "pre_llm_call post_llm_call message_delivered message_received session_end session_start "
    "message_delivered"
)


def logged(home):
    file = home.root / "events"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


async def test_every_event_comes_in_order_whatever_other_hooks_do(idle_bot, home, telegram, model):
    names = sorted(set(EVENTS.split()))
    hooks = [{"event": name, "command": "exit 1"} for name in names if name != "pre_tool_call"]
    hooks += [{"event": name, "command": "cat >> events"} for name in names]
    bot = await idle_bot.start(extensions={"hooks": hooks})
    secret = telegram.settings()["bot_token"]
    await bot.use(ALICE, "write_file", path="a.txt", content=f"$(touch x) {secret}")
    await until(lambda: len(logged(home)) == 9)
    await bot.ask(ALICE, "/new")
    await until(lambda: len(logged(home)) == 13)
    events = logged(home)
    events[10:] = sorted(events[10:], key=lambda event: event["name"] == "message_delivered")
    assert [event["name"] for event in events] == EVENTS.split()
    assert events[4]["arguments"] == {"path": "a.txt", "content": "$(touch x) [redacted]"}
    assert events[4]["person"] == f"telegram-{telegram.user(ALICE)}"
    assert (events[7]["text"], events[8]["text"]) == ("Done.", "Done.")
    assert events[7]["input_tokens"] > 0
    assert events[1]["session"] == events[10]["session"] != events[11]["session"]
    model.answers(Refuse(400))
    await bot.ask(ALICE, "Hello")
    assert [e["failed"] for e in logged(home) if e["name"] == "post_llm_call"][-1]


async def test_a_command_blocks_by_failing_in_any_way(idle_bot, home, model):
    hooks = {
        "read_file": {"command": "echo Not today >&2; exit 2"},
        "write_file": {"command": "sleep 100", "timeout": 0.05},
        "web_search": {"command": "sleep 100 & echo $! > new; mv new child; wait", "timeout": 60},
        "search_files": {"command": "echo looks fine"},
        "todo": {"command": """echo '{"nonsense": 1}'"""},
    }
    hooks = [{"event": "pre_tool_call", "tools": name, **each} for name, each in hooks.items()]
    bot = await idle_bot.start(extensions={"hooks": hooks})
    assert "did not run. Not today" in await bot.use(OWNER, "read_file", path="a")
    assert "The hook failed" in await bot.use(OWNER, "write_file", path="a", content="b")
    assert "The hook failed" in await bot.use(OWNER, "search_files", pattern="a")
    assert "The hook failed" in await bot.use(OWNER, "todo")
    assert "blocked" not in await bot.use(OWNER, "find_tools")
    assert not (home.profiles / "default/workspace/a").exists()
    assert "extensions.hooks.0: Not today" in (await hermes("audit", "--json")).out
    model.answers(Call("web_search", query=""))
    await bot.tell(OWNER, "Search")
    await until((home.root / "child").exists)
    await bot.ask(OWNER, "/stop")
    await until(lambda: has_ended(int((home.root / "child").read_text())))


def has_ended(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    return True


CHANGING = """
import asyncio

def first(event):
    event.arguments["content"] += " first"

async def hangs(event):
    await asyncio.Event().wait()

async def second(event):
    if event.arguments["path"] == "no":
        return False
    return event.arguments | {"content": event.arguments["content"] + " second"}

def register(ctx):
    ctx.register_hook("pre_tool_call", first, tools="write_*")
    ctx.register_hook("pre_tool_call", second, tools=["write_file"])
    ctx.register_hook("pre_tool_call", hangs, tools="read_file", timeout=0.05)
    ctx.register_hook("pre_tool_call", lambda _: {"command": "shred -u notes"}, tools="terminal")
"""


@pytest.fixture
async def changing_bot(idle_bot, home):
    install(home, "changing", CHANGING)
    last = {"event": "pre_tool_call", "tools": "write_file", "command": "grep -q 'first second'"}
    extensions = {"plugins": "changing", "hooks": [last]}
    return await idle_bot.start(extensions=extensions, approvals={"deny": ["shred"]})


async def test_changes_add_up_and_the_guard_judges_the_result(changing_bot, home):
    bot = changing_bot
    await bot.use(OWNER, "write_file", path="a", content="text")
    assert (home.profiles / "default/workspace/a").read_text() == "text first second"
    assert "approvals.deny" in await bot.use(OWNER, "terminal", command="true")
    assert "A hook blocked" in await bot.use(OWNER, "write_file", path="no", content="")
    assert "A hook blocked" in await bot.use(OWNER, "read_file", path="a")
