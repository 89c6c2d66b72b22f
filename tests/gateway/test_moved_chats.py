"""A Telegram group that becomes a supergroup keeps everything."""

import json

import pytest

from tests.bot import ALICE
from tests.gateway.contract import queue
from tests.gateway.test_approvals import RISKY, asked, ran, reply_to  # noqa: F401
from tests.gateway.test_parking import OUTAGE, all_answered, parked
from tests.waiting import until

OLD, NEW = "-4000000001", "-1001000000001"
SETTINGS = {"allowed_groups": [OLD], "channels": {OLD: {"answer_all": True, "prompt": "Be brief"}}}


async def fill(bot):
    await bot.use(ALICE, "memory", where={"chat": OLD}, action="add", content="The code is 4711")
    await bot.ask(ALICE, "/new", chat=OLD)
    await bot.ask(ALICE, "We meet in Oslo", chat=OLD)
    await bot.ask(ALICE, "/cron remind every 1h | Stand up", chat=OLD)


async def reminded(bot):
    bot.clock.advance(3600)
    await bot.hurry(lambda: "Stand up" in bot.chat.texts(NEW))


async def assert_remembered(bot, *more):
    assert await bot.ask(ALICE, "Where?", chat=NEW)
    seen = json.dumps(bot.model.requests[-1])
    assert all(each in seen for each in ("4711", "We meet in Oslo", "Be brief", *more))
    assert "Stand up" in await bot.ask(ALICE, "/cron", chat=NEW)


@pytest.mark.parametrize("heard", [True, False], ids=["service messages", "refused send"])
async def test_a_group_keeps_everything(backend, idle_bot, telegram, heard):
    bot = await idle_bot.start(telegram=SETTINGS)
    await fill(bot)
    telegram.down = True
    await queue(bot, telegram, OLD, "Owed")
    await bot.stop()
    telegram.down = False
    telegram.upgrade(OLD, NEW, heard=heard)
    await bot.start(telegram=SETTINGS)
    await bot.hurry(lambda: "Owed" in "".join(telegram.texts(NEW)))
    await assert_remembered(bot)
    await bot.restart(telegram=SETTINGS)
    await reminded(bot)
    await assert_remembered(bot, "Stand up")


async def test_a_worker_learns_of_it(clustered, idle_bot, telegram):
    bot = await idle_bot.start(telegram=SETTINGS)
    await bot.add_worker()
    await fill(bot)
    telegram.upgrade(OLD, NEW)
    await assert_remembered(bot)


async def test_a_move_that_is_noticed_late_joins_the_two_profiles(backend, idle_bot, telegram):
    bot = await idle_bot.start(telegram={"channels": {OLD: {"answer_all": True}}})
    await fill(bot)
    telegram.upgrade(OLD, NEW, heard=False)
    where = {"chat": NEW, "mention": True}
    await bot.use(ALICE, "memory", where=where, action="add", content="The door is red")
    await reminded(bot)
    await until(lambda: "before its id changed" in "".join(telegram.texts(NEW)))
    listed = await bot.ask(ALICE, "/memory", chat=NEW)
    assert "4711" in listed and "door is red" in listed


@pytest.mark.parametrize("then", ["answered", "stopped", "retried", "approved"])
async def test_a_parked_message_moves_too(idle_bot, telegram, model, ran, then):  # noqa: F811
    bot = await idle_bot.start(telegram=SETTINGS)
    if then == "approved":
        await asked(bot, ALICE, chat=OLD)
    else:
        model.answers(OUTAGE)
        await bot.tell(ALICE, "Before", chat=OLD)
    await parked(bot, 1)
    telegram.upgrade(OLD, NEW)
    assert "waits for" in await reply_to(bot, ALICE, "/status", chat=NEW)
    model.answers("Done.")
    if then == "retried":
        bot.clock.advance(3601)
        await bot.settled()
    if command := {"stopped": "/stop", "retried": "/retry 1", "approved": "/approve"}.get(then):
        await bot.tell(ALICE, command, chat=NEW)
    await all_answered(bot, step=0 if command else 5)
    assert ("Stopped." if then == "stopped" else "Done.") in telegram.texts(NEW)
    assert ran == ([RISKY] if then == "approved" else [])
