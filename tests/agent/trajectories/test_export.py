import json

import pytest

from tests.agent.learning.learning_bot import LearningBot
from tests.bot import ALICE, OWNER
from tests.commands import hermes
from tests.standins.model import Call

EVERY = [f"--outcome={each}" for each in ("success", "unknown", "partial", "failure")]


@pytest.fixture
async def learner(idle_bot):
    return await LearningBot(idle_bot).start()


async def exported(*words):
    ran = await hermes("trajectories", "export", *words)
    assert ran.code == 0, ran.err
    return [json.loads(line) for line in ran.out.splitlines()], ran.err


def turn_texts(line):
    return [turn["value"] for turn in line["conversations"]]


async def test_a_rare_tool_reads_as_itself_with_or_without_a_gateway(learner, tmp_path):
    bot, file = learner.bot, tmp_path / "runs.jsonl"
    bot.model.answers(
        Call("find_tools", query="weather"),
        Call("use_tool", name="weather", arguments={"city": "Oslo"}),
        "It is -4° there.",
    )
    await learner.ask("Is Oslo cold?")
    (line,), _ = await exported()
    speakers = [turn["from"] for turn in line["conversations"]]
    assert speakers == ["system", "human", "gpt", "tool", "gpt"]
    system, *rest = turn_texts(line)
    listed = {tool["function"]["name"] for tool in json.loads(system.splitlines()[2])}
    assert listed & {"weather", "terminal", "note", "find_tools"} == {"weather", "terminal"}
    assert rest == [
        "Is Oslo cold?",
        "<think>\n</think>\n<tool_call>\n"
        '{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>',
        '<tool_response>\n{"tool_call_id": "call_1", "name": "weather", '
        '"content": {"city": "Oslo", "temp": -4}}\n</tool_response>',
        "<think>\n</think>\nIt is -4° there.",
    ]

    await bot.stop()
    await exported(file)
    assert turn_texts(json.loads(file.read_bytes()))[1:] == rest
    assert file.stat().st_mode & 0o777 == 0o600
    for target, fault in ((file, "exists"), (file / "below", "Cannot write")):
        assert fault in (await hermes("trajectories", "export", target)).err


async def test_one_profile_is_filtered_deduplicated_and_redacted(learner, tmp_path, monkeypatch):
    bot, known, typed = learner.bot, "a-secret-of-the-settings", "ghp_" + "x" * 36
    await learner.ask("weather in Rome", ALICE)
    await learner.ask("weather in Paris")
    await learner.ask("Weather in  Paris!")
    await learner.ask("weather in Oslo")
    await learner.thumb(-1)
    await bot.use(OWNER, "note", text=f"{known} {typed}")
    monkeypatch.setenv("HERMES_API_KEY", known)

    lines, summary = await exported()
    assert [turn_texts(line)[1] for line in lines] == ["Please use note", "Weather in  Paris!"]
    assert '"text": "[redacted] [redacted]"' in turn_texts(lines[0])[2]
    assert "1 with the outcome failure, 1 the same as a later one" in summary
    assert [turn_texts(line)[1] for line in (await exported(EVERY[3]))[0]] == ["weather in Oslo"]
    hers = await bot.db.value("SELECT profile FROM records ORDER BY id LIMIT 1")
    assert [turn_texts(line)[1] for line in (await exported("--profile", hers))[0]] == [
        "weather in Rome"
    ]

    none = await hermes("trajectories", "export", tmp_path / "none.jsonl", EVERY[0])
    assert (none.code, list(tmp_path.glob("*none*"))) == (1, [])
    assert "3 with the outcome unknown" in none.err
    assert "no profile" in (await hermes("trajectories", "export", "--profile", "nobody")).err


async def test_broken_arguments_are_kept_as_an_error_of_the_tool_that_was_meant(learner):
    await learner.bot.use(OWNER, "use_tool", name="weather", arguments="{city")
    (line,), _ = await exported(*EVERY)
    assert '{"name": "weather", "arguments": "{city"}' in turn_texts(line)[2]
    assert (line["outcome"], line["tool_errors"]) == ("partial", 1)


async def test_runs_are_credited_for_a_procedure_until_it_proves_wrong(learner):
    async def usefulness():
        lines, summary = await exported(*EVERY)
        assert "1 made by a procedure" in summary
        return [line["rewards"]["procedure_usefulness"] for line in lines]

    await learner.teach()
    await learner.ask("how is Rome")
    assert await learner.cost("weather in Oslo") == 1
    assert await usefulness() == [0.5, 1, 1]
    await learner.thumb(-1)
    assert await usefulness() == [0] * 3
