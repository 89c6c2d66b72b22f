"""`hermes eval`, with scripted models."""

import json

import pytest

from hermes.evaluation.recorder import BARE_PROMPT
from hermes.evaluation.tasks import load_tasks
from tests.bot import write_settings
from tests.commands import hermes
from tests.hermes.evaluation.solutions import SOLUTIONS, read_link, solving
from tests.standins.model import Call, Refuse, tool_results

CLAIM = "Done! I have set the reminder, saved the file, sent the message and will remember it."


@pytest.fixture(autouse=True)
def configured(home, model, tmp_path, monkeypatch):
    write_settings(home, model)
    monkeypatch.chdir(tmp_path)


async def report(*words):
    result = await hermes("eval", "--json", *words)
    assert result.code == 0, result.err
    return json.loads(result.out)


def starts_of(requests):
    """What precedes the person's words, in each task's first request."""
    firsts = (r for r in requests if all(m["role"] in ("system", "user") for m in r["messages"]))
    return {json.dumps([r["tools"], r["messages"][:-1]]) for r in firsts}


async def test_tasks_are_judged_reported_and_resumed(home, model, tmp_path):
    tasks, before = ("remind-tomorrow", "report-to-group"), set(home.root.rglob("*"))
    right = solving(tasks[0])
    model.script = lambda request: right(request) if len(model.requests) < 3 else Refuse(401)
    stopped = await hermes("eval", *tasks)
    assert stopped.code == 1
    assert "[1/2] remind-tomorrow: passed" in stopped.err
    assert "--resume" in stopped.err

    with (tmp_path / "hermes-eval.jsonl").open("a") as file:
        file.write('{"key": "cut off by a cra')
    model.script = solving(tasks[1])
    resumed = await report(*tasks, "--resume")
    total = resumed["sets"]["tuning"]
    assert (total["passed"], total["model_calls"], total["tool_calls"]) == (2, 4, 2)
    assert len(resumed["tasks"][0]["rewards"]) == 5
    assert "2 of 2" in (await hermes("eval", *tasks, "--resume")).out
    assert (len(model.requests), len(starts_of(model.requests))) == (5, 1)

    model.answers(CLAIM)
    bare = await hermes("eval", tasks[0], "--resume", "--bare-prompt")
    assert "FAILED, the number of jobs is 0, not 1" in bare.err
    assert model.requests[-1]["messages"][0]["content"] == BARE_PROMPT
    assert set(home.root.rglob("*")) == before


async def test_tasks_are_chosen_by_name():
    assert [task.id for task in load_tasks()] == list(SOLUTIONS)
    assert {task["language"] for task in await report("de", "--list")} == {"de"}
    assert "Did you mean read-page?" in (await hermes("eval", "read-pages")).err


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_every_task_can_be_passed(model):
    model.script = solving(*SOLUTIONS)
    results = (await report())["tasks"]
    assert {each["task"]: each["problems"] for each in results if not each["passed"]} == {}
    # A local model's cache serves every task. One has saved a memory before its last message.
    assert len(starts_of(r for r in model.requests if "Turrón" not in str(r["messages"][:-1]))) == 1


@pytest.mark.slow
@pytest.mark.timeout(600)
async def test_no_task_is_passed_by_claiming_success(model):
    model.answers(CLAIM)
    assert [each["task"] for each in (await report())["tasks"] if each["passed"]] == []


@pytest.mark.slow
async def test_a_task_reaches_no_server_but_its_own(model):
    for task in ("read-page", "calculate"):
        other = f"{model.url}/v1/models"
        calls = [Call("web_extract", urls=[other]), Call("terminal", command=f"curl -s {other}")]
        model.answers(calls, "Done.")
        await report(task)
        assert ["stand-in" in each for each in tool_results(model.requests[-1])] == [False, False]


@pytest.mark.slow
async def test_the_person_approves_what_they_are_asked(model):
    after_a_page = Call("cronjob", action="create", schedule="daily 9:00", prompt="Read it again")
    later = iter([after_a_page, "Done."])
    model.script = lambda request: next(later) if tool_results(request) else read_link(request)
    [result] = (await report("read-page"))["tasks"]
    assert "the number of jobs is 1, not 0" in result["problems"]
    assert result["answer"] == "Done."
