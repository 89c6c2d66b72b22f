"""How people see procedures, and steer them."""

import json
import re

from ruamel.yaml import YAML

from agent.records import note_reaction
from profiles.people.identity import Address
from tests.agent.learning.learning_bot import weather
from tests.agent.work.scripts import last_shown
from tests.bot import OWNER
from tests.commands import hermes


async def test_the_list_says_how_each_answers_and_what_it_has_saved(learner, model):
    assert await learner.teach(times=4) == [2, 2, 1, 0]
    listed = await learner.ask("/learned")
    assert (
        "Answers by: stored reply.\nReads first: 1. Stored replies: 1. Wasted reads: 0." in listed
    )
    assert f"Saved: {4 * 2 - len(model.requests)} calls" in listed
    await learner.ask("weather in Rome")
    assert "reads first. The model was called because the results are new." in await learner.ask(
        "/learned"
    )
    assert "weather (read)" in await learner.ask("/learned show weather-in")
    assert json.loads((await hermes("learning", "savings", "--json")).out)[0]["calls_saved"] == 4


async def test_redo_asks_the_agent_and_its_answer_counts(learner):
    await learner.teach(times=4)
    learner.agent = lambda *a: "Take a coat." if a[1] else weather(*a)
    assert (await learner.ask("/redo"), learner.calls) == ("Take a coat.", 2)
    assert await learner.ask("weather in Paris") == "Take a coat."


async def test_the_button_redoes_its_own_answer_once(learner):
    await learner.teach(times=4)
    await learner.ask("/wrong")
    redo = last_shown(learner.bot, OWNER).buttons["Ask the agent"]
    assert await learner.cost(redo) == 2
    assert ("no longer the last" in await learner.ask(redo), learner.calls) == (True, 0)


async def test_a_persons_correction_suspends_at_once(learner):
    await learner.teach()
    for correction in ("/wrong", "No, that's wrong."):
        assert await learner.cost("weather in Oslo") < 2
        await learner.ask(correction)
        assert await learner.states() == ["suspended"]
        assert "is live" in await learner.ask("/learned approve weather-in")
    await learner.ask("weather in Oslo")
    await learner.thumb(-1)
    assert await learner.teach("forecast for {}", 3) == [2, 2, 2]
    assert await learner.states() == ["suspended"]
    assert "a person has turned down" in await learner.findings()


async def test_the_command_suspends_approves_and_deletes(learner):
    await learner.teach(times=3)
    (row,) = json.loads((await hermes("learning", "--json")).out)
    assert (row["answers"], row["answers_by"], len(row["evidence"])) == (1, "reads first", 2)
    assert json.loads((await hermes("learning", "show", row["code"])).out)["version"] == 1
    await hermes("learning", "suspend", "weather-in")
    assert await learner.teach("how is {}", 3) == [2, 2, 2] and await learner.states() == ["paused"]
    assert (await hermes("learning", "approve", "weather-in")).code == 0
    assert await learner.cost("weather in Rome") == 1
    await hermes("learning", "delete", "weather-in")
    assert "no such procedure" in (await hermes("learning", "delete", "weather-in")).err
    assert not await learner.states()
    assert "no profile" in (await hermes("learning", "--profile", "nobody")).err


async def test_a_rollback_holds_until_the_later_version_is_approved(learner):
    async def live():
        return [row["version"] for row in await learner.procedures() if row["state"] == "live"]

    await learner.teach(times=3, values=["Paris", "Paris", "Oslo"])
    reply = await learner.ask("/learned rollback weather-in-paris")
    assert "is live, at version 1" in reply
    assert await learner.teach(times=3, values=["Oslo", "Rome"]) == [2, 2, 2]
    assert await live() == [1] and "a person has turned down" in await learner.findings()
    assert "no earlier version" in await learner.ask("/learned rollback weather-in-paris")
    await learner.ask(re.search(r"/learned approve \w+", reply)[0])
    assert await live() == [2]
    await hermes("learning", "rollback", "weather-in-paris")
    assert await live() == [1]


async def test_a_job_does_not_go_back_to_a_version_for_another_prompt(learner):
    await learner.schedule("Report the weather in Oslo")
    await learner.job_costs(2)
    await learner.ask(f"/cron edit {learner.job} prompt Tell me the weather in Oslo")
    await learner.job_costs(2)
    (row,) = await learner.procedures()
    assert row["version"] == 2
    assert "no earlier version" in await learner.ask(f"/learned rollback {row['name']}")
    assert await learner.job_costs(1) == [0]


async def test_a_procedure_is_exported_as_a_skill_that_installs(learner, tmp_path):
    await learner.teach()
    assert (await hermes("learning", "export", "weather-in", str(tmp_path))).code == 0
    text = ((folder := tmp_path / "weather-in") / "SKILL.md").read_text()
    front = YAML(typ="safe").load(text.split("---")[1])
    assert front.keys() == {"name", "description", "metadata"} and front["name"] == folder.name
    assert front["metadata"]["version"] == "1" and '1. weather (read): {"city": "{city}"}' in text
    stored = await learner.bot.db.value("SELECT body FROM procedures")
    assert json.loads((folder / "assets/procedure.json").read_text()) == json.loads(stored)
    assert "exists" in (await hermes("learning", "export", "weather-in", str(tmp_path))).err
    assert "Installed weather-in" in (await hermes("skills", "install", str(folder), "--yes")).out


async def test_right_is_a_thumbs_up_where_there_are_no_reactions(learner):
    assert "no answer here" in await learner.ask("/right")
    await learner.ask("hello")
    assert await learner.ask("/right") == "Marked as right."
    assert await learner.bot.db.value("SELECT outcome FROM records") == "success"


async def test_taking_one_thumb_back_leaves_the_other(learner):
    await learner.ask("hello")
    db, message = learner.bot.db, list(learner.bot.chat.shown.values())[-1]
    outcomes = []
    for thumb, removed in ((1, False), (-1, False), (1, True), (-1, True)):
        async with db.transaction() as tx:
            chat = Address("telegram", message.chat)
            await note_reaction(tx, chat, message.id, "default", thumb, removed=removed)
        outcomes.append(await db.value("SELECT outcome FROM records"))
    assert outcomes == ["success", "failure", "failure", "unknown"]
