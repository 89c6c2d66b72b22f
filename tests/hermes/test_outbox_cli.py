"""`hermes send` and `hermes outbox`."""

import json

import pytest

from tests.bot import ALICE, write_settings
from tests.commands import hermes
from tests.waiting import until


async def rows(*flags):
    return json.loads((await hermes("outbox", "--json", *flags)).out)


async def test_send_wakes_a_running_gateway(bot, telegram):
    assert (await hermes("send", f"telegram:{telegram.dm(ALICE)}", "- a **list**")).code == 0
    (shown,) = await until(lambda: list(telegram.shown.values()))
    assert "a list" in shown.text
    await bot.settled()
    assert await rows() == []
    (row,) = await rows("--delivered")
    assert (row["state"], row["acknowledgement"]) == ("delivered", shown.id)


async def test_send_waits_for_a_gateway_and_can_be_dropped(idle_bot, home, model, telegram):
    write_settings(home, model, telegram, telegram={"home_channel": telegram.dm(ALICE)})
    await hermes("send", "telegram", "regretted")
    await hermes("send", "telegram", "meant")
    assert [row["state"] for row in await rows()] == ["pending", "pending"]
    assert (await hermes("outbox", "drop", (await rows())[0]["id"])).code == 0
    await (await idle_bot.start()).settled()
    assert telegram.texts(telegram.dm(ALICE)) == ["meant"]


async def test_a_dead_message_is_kept_and_can_be_retried(bot, telegram):
    telegram.gone.add(chat := telegram.dm(ALICE))
    await hermes("send", f"telegram:{chat}", "hello")
    await bot.settled()
    assert "chat not found" in (await hermes("outbox", "list")).out.lower()
    telegram.gone.clear()
    assert (await hermes("outbox", "retry", "--all")).out == "Queued 1 again.\n"
    assert await until(lambda: telegram.texts(chat)) == ["hello"]


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (("send", "telegarm:1", "x"), "telegram, discord, slack"),
        (("send", "telegram:", "x"), "platform:chat"),
        (("send", "discord:1", "x"), "DISCORD_BOT_TOKEN"),
        (("send", "telegram", "x"), "/sethome"),
        (("send", "telegram:1", " "), "empty"),
        (("outbox", "retry", "7"), "No dead message"),
        (("outbox", "drop"), "--all"),
        (("gateway", "status"), "hermes gateway run"),
    ],
)
async def test_mistakes_name_their_remedy(home, model, telegram, words, remedy):
    write_settings(home, model, telegram)
    ran = await hermes(*words)
    assert ran.code == 1
    assert remedy in ran.err
