"""Retention: what is deleted when it expires, and what is not."""

import pytest

from gateway import retention
from profiles.store import expiry
from profiles.store.outbox import DAY
from tests.bot import ALICE, BOB
from tests.commands import hermes
from tests.gateway.contract import queue
from tests.standins.discord import DiscordServer
from tests.standins.slack import SlackServer
from tests.waiting import until


async def counts(bot, *tables):
    return [await bot.db.value(f"SELECT COUNT(*) FROM {table}") for table in tables]


async def age(bot, days):
    for table, column in (
        ("inbox", "received_at"),
        ("outbox", "queued_at"),
        ("outbox", "first_tried_at"),
        ("records", "started_at"),
        ("job_runs", "finished_at"),
    ):
        await bot.db.execute(f"UPDATE {table} SET {column} = {column} - $1", days * DAY)
    await retention.expire(bot.ctx)


async def test_each_kind_goes_in_its_time_and_history_stays(backend, bot, monkeypatch):
    monkeypatch.setattr(expiry, "BATCH", 2)
    for number in range(3):
        await bot.ask(ALICE, f"number {number}")
    await bot.db.execute("UPDATE inbox SET sent_at = sent_at - $1", DAY)  # not this very second
    await age(bot, 29)
    assert await counts(bot, "inbox", "outbox", "records") == [3, 3, 3]
    await age(bot, 2)
    assert await counts(bot, "inbox", "outbox", "records") == [0, 3, 3]
    await age(bot, 60)
    assert await counts(bot, "inbox", "outbox", "records", "messages") == [0, 0, 0, 6]
    assert "number 1" in await bot.ask(ALICE, "/search number")


async def test_a_running_gateway_expires_rows(bot):
    await bot.ask(ALICE, "hello")
    await bot.db.execute("UPDATE inbox SET received_at = 0")
    await bot.hurry(lambda: bot.db.value("SELECT COUNT(*) = 0 FROM inbox"), step=10)


async def test_what_is_queued_or_needed_stays(idle_bot, telegram):
    bot = await idle_bot.start(retention={"outbox_days": 2})
    chat = telegram.dm(ALICE)
    await queue(bot, telegram, chat, "of a run that will resume", run="task:1:0")
    await bot.db.execute("INSERT INTO journal VALUES ('task:1:0', 0, 'default', '', NULL)")
    await queue(bot, telegram, chat, "a job's report", run="job:1")
    await bot.db.execute(
        """INSERT INTO job_runs (run, profile, job, due_at, reminder, state, finished_at)
           VALUES ('job:1', 'default', 'j', 0, FALSE, 'ran', $1)""",
        bot.clock.now(),
    )
    telegram.gone.add(telegram.dm(BOB))
    await queue(bot, telegram, telegram.dm(BOB), "dead")
    await hermes("send", "terminal:default", "waiting")
    await until(lambda: len(telegram.shown) == 3)  # with the notice of the dead one
    await bot.settled()
    texts = "SELECT text FROM outbox ORDER BY text"
    await age(bot, 10)
    kept = ["a job's report", "dead", "of a run that will resume", "waiting"]
    assert [row[0] for row in await bot.db.all(texts)] == kept
    await age(bot, 1000)
    assert [row[0] for row in await bot.db.all(texts)] == kept[1:]


@pytest.mark.parametrize("server", [DiscordServer, SlackServer], indirect=True)
async def test_an_expired_key_still_keeps_its_message_out_and_no_other(gateway, server):
    await gateway.ask(ALICE, "answered long ago")
    await age(gateway, 400)
    assert await counts(gateway, "inbox") == [0]
    # As when Slack's history could not be read for a long time, and its cursor did not move.
    floor = "SELECT MIN(value) FROM marks WHERE name LIKE '%floor'"
    await gateway.db.execute(
        f"UPDATE marks SET value = ({floor}) WHERE name LIKE '%' || $1", server.dm(ALICE)
    )
    await gateway.stop()
    await server.say(BOB, "sent during a long downtime")
    await server.say(ALICE, "so was this")
    await gateway.start()
    await until(lambda: len(server.shown) == 3)
    await gateway.settled()
    assert await counts(gateway, "inbox") == [2]
