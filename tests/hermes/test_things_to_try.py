"""The README's "Things to try", in the words shown. The first is with the tests of jobs."""

from pathlib import Path

import aiohttp
import pytest

from agent.context.prompt import template
from agent.work.store import goal_by_id
from tests.agent.learning.learning_bot import LearningBot
from tests.agent.sandbox.shells import require
from tests.agent.work.scripts import (
    ScriptedRoles,
    git,
    make_repository,
    plan_of,
    wait_for_state,
    writing,
)
from tests.bot import OWNER
from tests.commands import hermes
from tests.standins.model import text_of

README = (Path(__file__).parents[2] / "README.md").read_text()


def shown(words):
    assert f"| `{words}` |" in README
    return words


async def test_the_same_kind_of_request_three_times(idle_bot):
    learner = await LearningBot(idle_bot).start()
    assert await learner.teach(times=3) == [2, 2, 1]
    assert "weather in {city}" in await idle_bot.ask(OWNER, "/learned")


async def test_a_goal_is_planned_built_and_reviewed_on_a_branch(bot, home, model):
    await require("auto")
    files = {"test.sh": "grep -q right answer.txt\n", "answer.txt": "wrong\n"}
    repo = make_repository(home.profiles / "default/workspace/my-repo", files)
    plan = plan_of({"title": "Fix it", "checks": ["bash test.sh"]}, repository="my-repo")
    roles = ScriptedRoles(model, plan=[plan], build=[writing({"answer.txt": "right\n"})])

    await bot.ask(OWNER, shown("/goal Make the tests in my-repo pass"))
    await wait_for_state(bot, "goals", 1, "done")

    branch = (await goal_by_id(bot.db, 1)).branch
    assert git(repo, "show", f"{branch}:answer.txt") == "right"
    assert git(repo, "show", "main:answer.txt") == "wrong"
    for role, has_it in (("plan", False), ("build", True), ("review", False)):
        request = roles.runs[role][0]
        prompt, tools = text_of(request["messages"][0]), str(request["tools"])
        assert template(role) in prompt
        assert ("find_tools" in prompt, "find_tools" in tools) == (has_it, has_it)
        assert "chat_command" not in tools


@pytest.mark.sqlite
async def test_a_dry_run_of_the_import(home, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".hermes").mkdir()
    (tmp_path / ".hermes/config.yaml").write_text("{}")
    (tmp_path / ".hermes/SOUL.md").write_text("You are a butler.")

    ran = await hermes(*shown("hermes import ~/.hermes --dry-run").split()[1:])

    assert (ran.code, ran.err) == (0, "")
    assert "Would bring:\n  Persona" in ran.out
    assert not list(home.root.iterdir())


async def test_the_console_is_on_this_machine_only(idle_bot):
    await idle_bot.start(console={"enabled": True, "port": 0})  # so that the command returns
    link = (await hermes(*shown("hermes console").split()[1:])).out.strip()

    assert link.startswith("http://127.0.0.1:")
    async with aiohttp.ClientSession() as http, http.get(link) as page:
        assert page.status == 200
