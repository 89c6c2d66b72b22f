"""The whole way, with the real command, a real repository and a real kill -9."""

import asyncio
import json
import subprocess

import pytest

from tests.agent.work.scripts import (
    APPROVAL,
    ScriptedRoles,
    git,
    make_repository,
    plan_of,
    rejection,
)
from tests.bot import OWNER, write_settings
from tests.commands import ForkedGateway, hermes
from tests.standins.model import Call, tool_results
from tests.waiting import until

TEST = '. ./sum.sh\n[ "$(sum 2 3)" = 5 ] && [ "$(sum 10 -4)" = 6 ]\n'
BROKEN = "sum() { echo $(($1 - $2)); }\n"
UNSAFE = 'sum() { eval "echo \\$(($1 + $2))"; }\n'
RIGHT = "sum() { echo $(($1 + $2)); }\n"


def passes(folder):
    return subprocess.run(["bash", "test.sh"], cwd=folder).returncode == 0


@pytest.mark.slow
async def test_failing_tests_become_a_merged_reviewed_change(home, model, telegram, tmp_path):
    repo = make_repository(tmp_path / "my project", {"sum.sh": BROKEN, "test.sh": TEST})
    (repo / "sum.sh").write_text(BROKEN + "# half a thought\n")
    (repo / "notes.txt").write_text("not added yet")
    git(repo, "add", "sum.sh")
    assert not passes(repo)
    before = [git(repo, *words.split()) for words in ("status --short", "diff HEAD", "log -1")]
    held, killed = asyncio.Event(), asyncio.Event()

    def first_try(request):
        return (
            "Fixed." if tool_results(request) else Call("write_file", path="sum.sh", content=UNSAFE)
        )

    async def second_try(request):
        match len(tool_results(request)):
            case 0:
                return Call("terminal", command="echo 'Fix sum' >> CHANGES")
            case 1:
                held.set()
                await killed.wait()
                return Call("write_file", path="sum.sh", content=RIGHT)
        return "Fixed without eval."

    roles = ScriptedRoles(
        model,
        plan=[plan_of({"title": "Fix sum", "checks": ["bash test.sh"]}, repository=str(repo))],
        build=[first_try, second_try],
        review=[rejection("security", "eval runs its arguments"), APPROVAL],
    )
    sections = {"boundaries": {"allowed_file_paths": [str(repo)]}, "cluster": {"lease_seconds": 3}}
    write_settings(home, model, telegram, **sections)
    async with ForkedGateway(home) as gateway:
        await gateway.start()
        await telegram.say(OWNER, "/goal Make the tests of my project pass")
        await until(held.is_set)
        await gateway.kill()
        killed.set()
        assert git(repo, "rev-parse", "hermes/goal-1") == git(repo, "rev-parse", "main")
        await gateway.start()
        await until(lambda: [m for m in telegram.shown.values() if "Goal 1 is done" in m.text])

    assert str(repo) in roles.prompts("plan")[0]
    assert "eval runs its arguments" in roles.prompts("build")[1]
    assert [len(roles.runs[role]) for role in ("plan", "build", "review")] == [1, 2, 2]
    assert f"+{RIGHT.strip()}" in roles.prompts("review")[1]
    git(tmp_path, "clone", "--branch=hermes/goal-1", str(repo), "merged")
    assert passes(tmp_path / "merged")
    assert (tmp_path / "merged/CHANGES").read_text() == "Fix sum\n"
    assert git(repo, "log", "--format=%s", "hermes/goal-1") == "Fix sum\nBegin"
    assert "eval" not in git(repo, "log", "--patch", "hermes/goal-1")
    assert before == [git(repo, *w.split()) for w in ("status --short", "diff HEAD", "log -1")]
    assert not list((home.profiles / "default/work").iterdir())
    goal = json.loads((await hermes("goal", "status", 1, "--json")).out)
    assert (goal["state"], goal["tasks"][-1]["rejections"]) == ("done", 1)
