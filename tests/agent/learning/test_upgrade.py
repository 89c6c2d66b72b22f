"""Procedures as they were stored at migration 0015, by the program of that time."""

import json
from pathlib import Path

from agent.learning.procedure.store import ProcedureEditor
from tests.agent.learning.learning_bot import LearningBot
from tests.agent.learning.test_effects import noting
from tests.bot import ALICE, BOB
from tests.upgrades import store_at

STORED = json.loads(Path(__file__).with_name("stored_at_0015.json").read_text())


async def test_they_keep_their_names_and_approvals_and_follow_the_new_rules(
    backend, idle_bot, home, telegram
):
    # Without their inbox, the runs' keys would be given out again.
    records = [row | {"run": f"old:{row['run']}"} for row in STORED["records"]]
    await store_at(15, home, STORED | {"records": records})
    learner = await LearningBot(idle_bot).start(auxiliary={"learning": {"name": "small"}})
    rows = await learner.procedures()
    old = [row for row in STORED["procedures"] if row["profile"] == "default"]
    assert [(r["name"], r["version"], r["code"], r["state"]) for r in rows] == sorted(
        (r["name"], r["version"], r["id"][:8], "live") for r in old
    )
    assert rows[-1]["calls_saved"] == 2

    assert await learner.teach(times=4) == [1, 1, 1, 0]  # its reply has to be earned again
    learner.agent = lambda *_: "Frost!"
    learner.degrees["Oslo"] = -30
    assert await learner.ask("weather in Oslo") == "Frost!"
    learner.agent = noting
    assert await learner.teach('note "{}"', 3, "abc") == [2, 2, 0]

    group = {"chat": telegram.group(1), "mention": True}
    learner.agent, learner.fetched[:] = lambda *_: "Cold.", []
    await learner.ask("forecast for Paris", BOB, **group)
    await learner.ask("forecast for Oslo", ALICE, **group)
    assert learner.fetched == ["Oslo"]


async def test_a_rollback_that_was_waiting_for_its_dry_run_is_done(backend, idle_bot, home):
    procedures = [row | {"state": "recalled"} for row in STORED["procedures"]]
    await store_at(15, home, STORED | {"procedures": procedures})
    learner = await LearningBot(idle_bot).start()
    assert await learner.states() == ["live"] * 3


async def test_a_name_clash_in_a_merge_changes_only_the_name(backend, idle_bot, home):
    old = STORED["procedures"][0]
    await store_at(15, home, STORED | {"procedures": [old, old | {"profile": "other"}]})
    db = (await idle_bot.start()).db
    async with db.transaction() as tx:
        await ProcedureEditor(tx, "other").retire_name_clashes("default")
    body = await db.value("SELECT body FROM procedures WHERE profile = 'other'")
    assert json.loads(body) == json.loads(old["body"]) | {"name": f"{old['name']}-other"}
