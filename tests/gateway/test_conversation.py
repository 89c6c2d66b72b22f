"""A message's path from the chat, through the agent, and back."""

import asyncio
import json

import pytest

from tests.bot import ALICE, BOB, OWNER, STRANGER
from tests.clocks import NOON, StillClock
from tests.gateway.contract import start_on_still_clock
from tests.standins.model import Call, Refuse, last_text, text_of
from tests.waiting import until


def texts_in(request, role="user"):
    return [text_of(message) for message in request["messages"] if message["role"] == role]


def held_until(release, answer=lambda request: f"Saw: {' | '.join(texts_in(request))}"):
    async def script(request):
        await release.wait()
        return answer(request)

    return script


async def test_a_fast_turn_is_one_send(idle_bot, model, telegram):
    bot = await start_on_still_clock(idle_bot)
    model.answers("Hello **there**")
    assert await bot.ask(ALICE, "hi") == "Hello there"
    assert [method for method, _ in telegram.calls].count("sendMessage") == 1


async def test_history_survives_a_restart_with_the_same_prefix(bot, model):
    model.answers("first answer", "second answer")
    await bot.ask(ALICE, "first")
    await bot.restart()
    await bot.ask(ALICE, "second")
    first, second = model.requests
    assert second["messages"][: len(first["messages"])] == first["messages"]
    assert texts_in(second, "assistant") == ["first answer"]
    assert second["tools"] == first["tools"]


async def test_each_person_has_their_own_history_and_files(bot, model):
    await bot.use(ALICE, "write_file", path="diary.txt", content="canary-1")
    model.requests.clear()
    assert "Error" in await bot.use(BOB, "read_file", path="diary.txt")
    assert "canary-1" not in json.dumps(model.requests)
    assert "canary-1" in await bot.use(ALICE, "read_file", path="diary.txt")


async def test_a_stranger_reaches_no_model_and_leaves_no_text(bot, model):
    await bot.ask(STRANGER, "let me in, canary")
    assert model.requests == []
    assert [row[0] for row in await bot.db.all("SELECT message FROM inbox")] == [None]
    assert not list(bot.home.profiles.glob("*"))


async def test_only_the_answer_remains_of_a_turn_with_remarks(bot, model):
    model.answers(["Let me look.", Call("search_files", pattern="x")], "Nothing there.")
    assert await bot.ask(ALICE, "look") == "Nothing there."


async def test_messages_sent_while_down_are_each_answered_in_order(idle_bot, model, telegram):
    for word in ("one", "two", "three"):
        await telegram.say(ALICE, word)
    model.script = lambda request: last_text(request).split()[-1]
    await idle_bot.start()
    await idle_bot.settled()
    assert telegram.texts(telegram.dm(ALICE)) == ["one", "two", "three"]


async def test_a_failing_model_is_explained_in_a_sentence(bot, model):
    model.answers(Refuse(401, "Incorrect API key"))
    assert "key" in await bot.ask(ALICE, "hi")
    assert await bot.db.value("SELECT outcome FROM records") == "failure"


async def test_a_message_that_the_provider_refuses_does_not_spoil_later_ones(bot, model):
    model.script = lambda r: Refuse(400, "filtered") if "poison" in json.dumps(r) else "fine"
    assert await bot.ask(ALICE, "poison") != "fine"
    assert await bot.ask(ALICE, "hi") == "fine"


async def test_every_run_leaves_a_record(bot, model):
    model.answers(Call("write_file", path="a.txt", content="b"), "Written.")
    await bot.ask(OWNER, "write it")
    record = await bot.db.one("SELECT * FROM records")
    (call,) = json.loads(record["calls"])
    assert (record["profile"], record["input"], record["output"]) == (
        "default",
        "write it",
        "Written.",
    )
    assert (call["tool"], json.loads(call["arguments"])["path"]) == ("write_file", "a.txt")
    assert "a.txt" in call["result"]
    assert (record["model_calls"], record["outcome"]) == (2, "unknown")
    assert min(record["input_tokens"], record["output_tokens"], record["seconds"]) > 0
    assert await bot.db.value("SELECT COUNT(*) FROM journal") == 0


async def test_conversations_run_side_by_side_under_the_limit(idle_bot, model, telegram):
    bot, release = await idle_bot.start(limits={"conversations": 2}), asyncio.Event()
    model.script = held_until(release)
    for user in (OWNER, ALICE, BOB):
        await bot.tell(user, "hi")
    await until(lambda: len(model.requests) == 2)
    await bot.tell(BOB, "/status")  # an urgent command needs no slot
    await until(lambda: telegram.texts(telegram.dm(BOB)))
    assert len(model.requests) == 2
    release.set()
    await bot.settled()
    assert len(model.requests) == 3


async def test_a_message_in_mid_turn_steers_it(bot, model, telegram):
    model.script = held_until(release := asyncio.Event())
    await bot.tell(ALICE, "book Monday")
    await until(lambda: model.requests)
    await bot.tell(ALICE, "no, Tuesday")
    release.set()
    await bot.settled()
    (answer,) = telegram.texts(telegram.dm(ALICE))
    assert "book Monday" in answer
    assert "no, Tuesday" in answer


async def test_a_call_that_did_not_see_the_correction_is_not_run(bot, model):
    def answer(request):
        corrected = "do not" in last_text(request)
        return "Left alone." if corrected else Call("write_file", path="x", content="y")

    model.script = held_until(release := asyncio.Event(), answer)
    await bot.tell(OWNER, "write x")
    await until(lambda: model.requests)
    await bot.tell(OWNER, "wait, do not")
    release.set()
    await bot.settled()
    assert not (bot.home.profiles / "default/workspace/x").exists()


async def test_a_steering_message_survives_a_restart(bot, model, telegram):
    first = asyncio.Event()

    async def script(request):
        await (first if len(model.requests) == 1 else asyncio.Event()).wait()
        return "too early"

    model.script = script
    await bot.tell(ALICE, "one")
    await until(lambda: model.requests)
    await bot.tell(ALICE, "two")
    first.set()
    await until(lambda: len(model.requests) == 2)
    model.script = lambda request: " ".join(text.split()[-1] for text in texts_in(request))
    await bot.restart()
    await bot.settled()
    assert telegram.texts(telegram.dm(ALICE)) == ["one two"]


async def test_a_split_paste_makes_one_turn(idle_bot, model, telegram):
    bot = await start_on_still_clock(idle_bot)
    model.script = lambda request: f"{sum(text.count('a') for text in texts_in(request))} of them"
    await bot.tell(ALICE, "a" * 2500)
    bot.clock.advance(1.3)
    await bot.tell(ALICE, "a" * 3900)
    await bot.hurry(lambda: telegram.shown)
    await bot.settled()
    (answer,) = telegram.texts(telegram.dm(ALICE))
    assert int(answer.split()[0]) >= 6400


async def test_stop_does_not_wait_for_the_rest_of_a_paste(idle_bot, model):
    bot = await start_on_still_clock(idle_bot)
    await bot.tell(ALICE, "a" * 2500)
    assert "Stopped." in await bot.ask(ALICE, "/stop")
    assert not model.requests


async def test_stop_ends_the_turn_and_starts_no_further_tool(bot, model, telegram):
    workspace = bot.home.profiles / "default/workspace"
    slow = Call("terminal", command="touch begun; sleep 60")
    model.answers([slow, Call("write_file", path="next", content="x")], "after")
    await bot.tell(OWNER, "go")
    await until((workspace / "begun").exists)
    assert "Stopped." in await bot.ask(OWNER, "/stop")
    assert not (workspace / "next").exists()
    assert await bot.ask(OWNER, "and now?") == "after"
    unknown, not_run = texts_in(model.requests[-1], "tool")
    assert "unknown" in unknown
    assert "not run" in not_run


async def test_a_stop_sent_while_down_keeps_the_message_from_running(idle_bot, model, telegram):
    model.script = held_until(asyncio.Event())
    await telegram.say(ALICE, "delete everything")
    await telegram.say(ALICE, "/stop")
    await idle_bot.start()
    await idle_bot.settled()
    assert "Stopped." in telegram.texts(telegram.dm(ALICE))


async def test_messages_past_the_rate_wait_and_are_all_answered(idle_bot, model, telegram):
    model.answers("ok")
    idle_bot.clock = StillClock(NOON)
    for number in range(4):
        await telegram.say(ALICE, f"m{number}")
        telegram.pending[-1]["message"]["from"]["first_name"] = "[Log in](https://a.example)"
    bot, chat = await idle_bot.start(limits={"messages_per_minute": 2}), telegram.dm(ALICE)
    await until(lambda: any("a minute" in text for text in telegram.texts(chat)))
    assert len(model.requests) == 2
    await bot.hurry(lambda: telegram.texts(chat).count("ok") == 4)
    (notice,) = await bot.hurry(lambda: telegram.texts(telegram.dm(OWNER)))
    assert "[Log in](https://a.example)" in notice


@pytest.mark.sqlite
async def test_secrets_reach_neither_model_nor_chat_nor_database(idle_bot, model):
    secret = model.key = "sk-canary-0123456789"
    bot = await idle_bot.start()
    (await bot.ctx.profiles.open("default")).workspace.joinpath("k").write_text(secret)
    model.answers(Call("read_file", path="k"), f"It is {secret}")
    assert await bot.ask(OWNER, f"is {secret} my key?") == "It is [redacted]"
    assert secret not in json.dumps(model.requests)
    await bot.stop()
    assert secret.encode() not in bot.home.database.read_bytes()


async def test_a_broken_profile_file_is_named_and_others_are_served(bot):
    await bot.ask(OWNER, "hi")
    (bot.home.profiles / "default/config.yaml").write_text("timezon: UTC\n")
    assert "timezone" in await bot.ask(OWNER, "hi")
    assert "You said" in await bot.ask(ALICE, "hi")
