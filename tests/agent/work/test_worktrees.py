import asyncio
import shlex

import pytest

from tests.agent.sandbox.shells import require
from tests.agent.work.scripts import (
    ScriptedRoles,
    calling,
    git,
    make_repository,
    plan_of,
    wait_for_state,
    writing,
)
from tests.bot import OWNER
from tests.standins.model import Call, last_text, tool_results
from tests.waiting import until


@pytest.fixture
def repo(home):
    return make_repository(home.profiles / "default/workspace/app", {"list.txt": "start\n"})


def coding(title, check="true", **more):
    return {"title": title, "checks": [check], **more}


def side_by_side(bot, builders):
    """Both start from one commit, and Second ends only when First, task 2, is merged."""
    begun = asyncio.Event()

    async def build(request):
        asked = last_text(request)
        if "not accepted" in asked:
            return builders["again"](request)
        if "] Second" in asked:
            begun.set()
            await until(lambda: bot.db.value("SELECT state = 'done' FROM tasks WHERE id = 2"))
        await begun.wait()
        return next(b for title, b in builders.items() if f"] {title}" in asked)(request)

    return build


@pytest.mark.slow
async def test_a_conflict_comes_back_as_work(bot, model, repo):
    seen = []

    def resolve(request):
        if len(tool_results(request)) == 1:
            seen.append(tool_results(request)[0])
            return Call("write_file", path="list.txt", content="one\ntwo\n")
        return "Both kept." if tool_results(request) else Call("read_file", path="list.txt")

    builders = {
        "First": writing({"list.txt": "one\n"}),
        "Second": writing({"list.txt": "two\n"}),
        "Third": calling(Call("terminal", command="cp list.txt copy.txt")),
        "again": lambda r: resolve(r) if "markers are left" in last_text(r) else "Nothing to do.",
    }
    tasks = coding("First"), coding("Second"), coding("Third", needs=[1, 2])
    roles = ScriptedRoles(model, plan=[plan_of(*tasks)], build=[side_by_side(bot, builders)])
    await bot.ask(OWNER, "/goal --repo app Make the list")
    await wait_for_state(bot, "goals", 1, "done")
    assert any("conflicts with yours" in told for told in roles.prompts("build"))
    assert "<<<<<<<" in seen[0] and "one" in seen[0]
    assert git(repo, "log", "--format=%s", "hermes/goal-1") == "Third\nSecond\nFirst\nBegin"
    assert git(repo, "show", "hermes/goal-1:copy.txt") == "one\ntwo"


@pytest.mark.slow
async def test_checks_run_on_the_work_of_both_sides(bot, model, repo):
    builders = {
        "First": calling(Call("terminal", command="mv list.txt renamed.txt")),
        "Second": writing({"show.sh": "cat list.txt"}),
        "again": writing({"show.sh": "cat renamed.txt"}),
    }
    tasks = coding("First"), coding("Second", "touch litter; bash show.sh")
    ScriptedRoles(
        model, plan=[plan_of(*tasks, repository="app")], build=[side_by_side(bot, builders)]
    )
    await bot.ask(OWNER, "/goal Show the list")
    await wait_for_state(bot, "goals", 1, "done")
    assert git(repo, "ls-tree", "--name-only", "hermes/goal-1") == "renamed.txt\nshow.sh"
    assert git(repo, "show", "hermes/goal-1:show.sh") == "cat renamed.txt"


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
async def test_a_task_reaches_its_worktree_and_not_the_checkout(idle_bot, model, repo, kind):
    bot = await idle_bot.start(sandbox={"kind": await require(kind)})
    commands = (f"echo x > {repo}/list.txt", "git config a.b c", "echo new >> list.txt")
    calls = [Call("terminal", command=each) for each in (*commands, "git status --short --branch")]
    calls.append(Call("write_file", path=f"{repo}/list.txt", content="x"))
    ScriptedRoles(model, build=[lambda request: "\n--\n".join(tool_results(request)) or calls])
    await bot.ask(OWNER, "/board add --repo app Add a line")
    results = (await wait_for_state(bot, "tasks", 1, "done"))["result"].split("\n--\n")
    assert ["Exit code" in result for result in results[:3]] == [True, True, False]
    assert results[3] == "## hermes/task-1\n M list.txt"
    assert "outside the workspace" in results[4]
    assert not git(repo, "status", "--short")
    assert git(repo, "show", "hermes/board:list.txt") == "start\nnew"


async def test_with_no_sandbox_git_runs_nothing_that_a_task_wrote(idle_bot, model, repo, tmp_path):
    bot = await idle_bot.start(sandbox={"off_for_owner": True})
    (program := tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    program.chmod(0o755)
    setup = f"""
        git init -q inner; echo a > inner/a; echo b > b
        printf '* filter=f diff=f\nb -diff\n' | tee .gitattributes > inner/.gitattributes
        for dir in ../git inner/.git {repo}/.git; do
            mkdir -p $dir/hooks
            for hook in pre-commit post-commit post-index-change reference-transaction; do
                cp {program} $dir/hooks/$hook
            done
            for key in core.fsmonitor core.alternateRefsCommand filter.f.clean diff.f.textconv; do
                git config --file $dir/config $key {program}
            done
        done
        cp ../git/config .gitconfig"""
    (script := tmp_path / "setup.sh").write_text(setup)
    roles = ScriptedRoles(
        model, build=[calling(Call("terminal", command=shlex.join(["bash", str(script)])))]
    )
    await bot.ask(OWNER, "/board add --repo app Set things up")
    assert (await wait_for_state(bot, "tasks", 1, "done"))["result"] == "[No output]"
    assert not (tmp_path / "ran").exists()
    assert "+++ b/inner/a" in roles.prompts("review")[0] and "\n+b\n" in roles.prompts("review")[0]


async def test_a_branch_that_is_checked_out_is_left_alone(bot, model, repo):
    git(repo, "switch", "--create", "hermes/board")
    ScriptedRoles(model, build=[writing({"new.txt": "new"})])
    await bot.ask(OWNER, "/board add --repo app Add a file")
    assert "is checked out" in (await wait_for_state(bot, "tasks", 1, "blocked"))["note"]
    assert git(repo, "log", "--format=%s") == "Begin"
    git(repo, "switch", "main")
    git(repo, "commit", "--allow-empty", "--message=Mine")
    git(repo, "branch", "--delete", "hermes/board")
    await bot.ask(OWNER, "/board release 1")
    await wait_for_state(bot, "tasks", 1, "done")
    assert git(repo, "log", "--format=%s", "hermes/board") == "Add a file\nMine\nBegin"

    # As after a crash between the merge and the record of it.
    async with bot.db.transaction() as tx:
        await tx.execute("UPDATE tasks SET state = 'review'")
        tx.signal("tasks")
    await wait_for_state(bot, "tasks", 1, "done")
    assert git(repo, "rev-list", "--count", "hermes/board") == "3"
