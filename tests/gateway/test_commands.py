"""The everyday commands."""

import json

import pytest

from profiles.people.targets import home_channels
from tests.bot import ALICE, BOB, OWNER
from tests.standins.model import Refuse, last_text


async def test_commands_call_no_model(bot, model):
    assert "User2" in await bot.ask(ALICE, "/start")
    assert "/stop: " in await bot.ask(ALICE, "/HELP")
    assert await bot.ask(ALICE, "/stop") == "Nothing is running."
    assert "role here: member" in await bot.ask(ALICE, "/whoami")
    assert model.requests == []


async def test_only_an_owner_sees_the_gateways_state(bot):
    assert "telegram: connected" in await bot.ask(OWNER, "/status")
    members = await bot.ask(ALICE, "/status")
    assert "stand-in" in members
    assert "outbox" not in members


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("/stauts", "Did you mean /status?"),
        ("/frobnicate", "See /help."),
        ("/tmp is full", "You said"),
        ("/etc/hosts", "You said"),
    ],
)
async def test_what_only_looks_like_a_command(bot, text, answer):
    assert answer in await bot.ask(ALICE, text)


async def test_new_starts_afresh_and_resume_goes_back(bot, model, telegram):
    await bot.ask(ALICE, "about ferns")
    await bot.ask(ALICE, "/new")
    await bot.ask(ALICE, "about moss")
    assert "ferns" not in json.dumps(model.requests[-1])
    listed = await bot.ask(ALICE, "/sessions")
    assert "about moss (this one)" in listed
    assert list(telegram.shown.values())[-1].buttons == {"Resume #1": "/resume 1"}
    assert await bot.ask(ALICE, "/resume FERN") == "Resumed: about ferns"
    await bot.ask(ALICE, "and?")
    assert "ferns" in json.dumps(model.requests[-1])
    assert "moss" not in json.dumps(model.requests[-1])


async def test_someone_elses_session_looks_like_one_that_does_not_exist(bot):
    await bot.ask(ALICE, "about ferns")
    missing = await bot.ask(BOB, "/resume 999")
    assert await bot.ask(BOB, "/resume 1") == missing
    assert await bot.ask(BOB, "/resume ferns") == missing


async def test_undo_takes_back_one_exchange_at_a_time(bot, model):
    for text in ("alpha", "bravo", "charlie", "/undo", "/undo", "delta"):
        await bot.ask(ALICE, text)
    seen = json.dumps(model.requests[-1]["messages"])
    assert ["alpha" in seen, "bravo" in seen, "charlie" in seen] == [True, False, False]
    assert "nothing" in await bot.ask(BOB, "/undo")


@pytest.mark.parametrize("first", ["a poor answer", Refuse(401), Refuse(400)])
async def test_retry_asks_again_without_the_old_answer(bot, model, first):
    model.answers(first, "a better answer")
    await bot.ask(ALICE, "the question")
    assert await bot.ask(ALICE, "/retry") == "a better answer"
    assert model.requests[-1]["messages"] == model.requests[0]["messages"]
    assert "the question" in last_text(model.requests[-1])


async def test_sethome_is_each_persons_own(idle_bot, telegram):
    bot = await idle_bot.start(telegram={"home_channel": "-5"})
    await bot.ask(ALICE, "/sethome", chat=telegram.group(1))
    alices = await home_channels(bot.ctx, f"telegram-{telegram.user(ALICE)}")
    assert alices["telegram"].chat == telegram.group(1)
    assert (await home_channels(bot.ctx, "default"))["telegram"].chat == "-5"
    assert await home_channels(bot.ctx, f"telegram-{telegram.user(BOB)}") == {}
