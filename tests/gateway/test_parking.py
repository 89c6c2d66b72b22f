"""Messages through a model's outages and rate limits, and beside people who take all they can."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from adapters.base import Message, Sender
from profiles import crash_loops
from profiles.people.identity import Address
from profiles.store import schema
from profiles.store.database import connect
from tests.bot import ALICE, BOB, OWNER, context_in
from tests.commands import hermes
from tests.gateway.test_approvals import RISKY, asked, press, ran, reply_to  # noqa: F401
from tests.standins.model import Call, RateLimit, Refuse, last_text, tool_results
from tests.waiting import until

PEOPLE = range(1, 6)
WAITS = "as soon as I can"
OUTAGE = Refuse(503, retry_after=30)  # which spares a test the quick retries


def seen_by(bot, user):
    return [text for text in bot.chat.texts(bot.chat.dm(user)) if "▍" not in text]


def echo(request):
    return f"Done: {last_text(request).rpartition('] ')[2]}"


async def parked(bot, count):
    query = "SELECT COUNT(*) = $1 FROM parked WHERE state = 'waiting'"
    await until(lambda: bot.db.value(query, count))


async def all_answered(bot, step=5):
    """Time passes only while nothing runs."""
    busy = """SELECT EXISTS (SELECT 1 FROM parked WHERE state <> 'waiting')
              OR EXISTS (SELECT 1 FROM inbox WHERE state = 'open' AND attempts > 0)"""

    async def done():
        if not await bot.db.value(busy):
            bot.clock.advance(step)
        return not await bot.db.value("SELECT COUNT(*) FROM inbox WHERE state = 'open'")

    await until(done)
    await bot.settled()
    assert not await bot.db.all("SELECT run FROM parked UNION SELECT run FROM journal")


def button(bot, user):
    return [m for m in bot.chat.shown.values() if m.buttons and m.chat == bot.chat.dm(user)][-1]


async def try_again(bot, user):
    before = len(seen_by(bot, user))
    await bot.chat.press(user, button(bot, user), "Try again")
    return (await until(lambda: seen_by(bot, user)[before:]))[0]


@pytest.fixture(params=["alone", "cluster"])
async def either(request, idle_bot):
    """Starts a gateway by itself, or one with a worker."""
    if request.param == "cluster":
        request.getfixturevalue("clustered")

    async def start(**sections):
        await idle_bot.stop()
        await idle_bot.start(**{"cluster": {"lease_seconds": 3600, "slots": 4}} | sections)
        if request.param == "cluster":
            await idle_bot.add_worker()
        return idle_bot

    return start


async def test_an_outage_is_reported_once_outlasts_a_restart_and_loses_nothing(either, model):
    bot = await either(limits={"conversations": 2})
    await bot.ask(OWNER, "/start")
    model.answers(Refuse(503))
    for user in PEOPLE[1:]:
        await bot.tell(user, f"question {user}")
    await bot.hurry(lambda: all(seen_by(bot, user) for user in PEOPLE[1:]))
    await until(lambda: seen_by(bot, OWNER)[1:])
    await bot.tell(ALICE, "and another")
    assert "role here" in await reply_to(bot, ALICE, "/whoami")
    await until(lambda: bot.db.value("SELECT COUNT(*) = 0 FROM outbox WHERE state <> 'delivered'"))
    await either()
    asked_before = len(model.requests)
    await bot.hurry(lambda: len(model.requests) > asked_before + 5)
    model.script = echo
    await all_answered(bot)
    for user in PEOPLE[1:]:
        assert sum(WAITS in text for text in seen_by(bot, user)) == 1
        assert f"Done: question {user}" in seen_by(bot, user)
    assert seen_by(bot, ALICE)[-2:] == ["Done: question 2", "Done: and another"]
    (notice,) = seen_by(bot, OWNER)[1:]
    assert "not available" in notice and "try again" not in notice


async def test_a_rate_limit_is_kept_to_and_shared_by_person(bot, model, telegram):
    limit, order = RateLimit(4, 60, bot.clock.now), []
    model.answers(Refuse(429, retry_after=60))
    for topic in range(8):
        await bot.tell(ALICE, f"a{topic}", chat=telegram.group(1), thread=f"9{topic}", mention=True)
        await parked(bot, topic + 1)
    await bot.tell(BOB, "b0")
    await parked(bot, 9)
    assert len(model.requests) == 1  # the others joined the line without asking

    def script(request):
        if not (refusal := limit()):
            order.append(last_text(request)[-2:])
        return refusal or "Done."

    model.script = script
    await all_answered(bot, step=10)
    assert len(order) == len(set(order)) == 9
    assert order[0] == "a0" and "b0" in order[:3]
    assert not await bot.db.value("SELECT COUNT(*) FROM outbox WHERE purpose = 'failure'")


@pytest.mark.parametrize("window", [10, 60])  # quick retries sit out the shorter
async def test_part_of_a_known_rate_is_kept_for_newcomers(either, model, window):
    bot = await either()
    limit, refused = RateLimit(16, window, bot.clock.now), []

    def script(request):
        if refusal := limit():
            refused.append(last_text(request))
        greedy = "greedy" in last_text(request) and len(tool_results(request)) < 30
        return refusal or (Call("todo") if greedy else "Done.")

    model.script = script
    await bot.tell(ALICE, "greedy")
    await until(lambda: refused)
    await bot.hurry(lambda: len(model.requests) > 17, step=window / 40)
    await until(lambda: bot.db.value("SELECT held_until > 0 AND state = 'waiting' FROM parked"))
    await bot.tell(BOB, "hello")
    await until(lambda: "Done." in seen_by(bot, BOB))
    await all_answered(bot)
    assert seen_by(bot, ALICE)[-1] == "Done." and all("greedy" in text for text in refused)


async def test_stop_cancels_and_new_leaves_it_in_its_own_conversation(bot, model):
    model.answers(OUTAGE)
    await bot.tell(ALICE, "first")
    await bot.tell(BOB, "second")
    await parked(bot, 2)
    assert "waits for the model" in await reply_to(bot, ALICE, "/status")
    await bot.tell(ALICE, "/stop")
    await until(lambda: "Stopped." in seen_by(bot, ALICE))
    assert "fresh" in await reply_to(bot, BOB, "/new")
    model.script = echo
    await all_answered(bot)
    assert seen_by(bot, BOB)[-1] == "Done: second" and "Done: first" not in seen_by(bot, ALICE)
    await bot.ask(BOB, "third")
    assert "second" not in json.dumps(model.requests[-1]["messages"])


async def test_retry_and_undo_leave_the_exchange_before_a_waiting_message(bot, model):
    await bot.ask(ALICE, "Order it")
    model.answers(OUTAGE)
    await bot.tell(ALICE, "Thanks")
    await parked(bot, 1)
    for command in ("/undo", "/retry"):
        assert "still waiting" in await reply_to(bot, ALICE, command)


async def test_another_model_takes_over_at_once(idle_bot, model):
    bot = await idle_bot.start(models=[{"name": "other"}])
    model.script = lambda request: "Here." if request["model"] == "other" else OUTAGE
    await bot.tell(ALICE, "hello")
    await parked(bot, 1)
    assert "Here." in await bot.ask(ALICE, "/model other")


@pytest.mark.parametrize("failure", [OUTAGE, Refuse(401), Refuse(404, "No such model")])
async def test_after_an_hour_or_an_error_a_button_goes_on_from_there(bot, model, ran, failure):  # noqa: F811
    model.answers(Call("post", text="an order"), failure)
    await bot.tell(ALICE, "Order it")
    if failure is OUTAGE:
        await parked(bot, 1)
        model.answers("Too late.")
        bot.clock.advance(3601)
    await bot.settled()
    assert await bot.db.value("SELECT ending FROM records") != "answered"
    model.script = lambda request: f"It {tool_results(request)[0]}."
    assert "not your message" in await bot.ask(BOB, button(bot, ALICE).buttons["Try again"])
    assert await try_again(bot, ALICE) == "It ran."
    assert "already" in await try_again(bot, ALICE)
    assert ran == ["an order"]


async def test_a_message_woken_in_time_is_answered_however_long_crashes_hold_it(bot, model):
    model.answers(OUTAGE)
    await bot.tell(ALICE, "hello")
    await parked(bot, 1)
    await bot.stop()
    async with context_in(bot.home) as ctx:  # as a crash just after the wake leaves it
        await ctx.db.execute("UPDATE parked SET state = 'woken'")
    model.script = echo
    bot.clock.advance(3601)
    await bot.start()
    await all_answered(bot)
    assert seen_by(bot, ALICE)[-1] == "Done: hello"


async def test_a_message_over_the_budget_is_offered_with_a_button(idle_bot, model):
    bot = await idle_bot.start(budgets={"member_daily_tokens": 0})
    assert "daily budget" in await bot.ask(ALICE, "hello")
    await bot.restart()
    assert not model.requests
    assert (await try_again(bot, ALICE)).endswith("hello")


async def test_a_request_that_the_model_always_fails_on_holds_up_nobody(bot, model):
    model.answers(OUTAGE)
    for count, (user, text) in enumerate(((ALICE, "poison"), (BOB, "fine")), 1):
        await bot.tell(user, text)
        await parked(bot, count)
    model.script = lambda request: OUTAGE if "poison" in last_text(request) else "Done."
    await bot.hurry(lambda: "Done." in seen_by(bot, BOB), step=3)


async def test_a_program_gets_its_error_at_once(bot, model):
    model.answers(OUTAGE)
    result = await hermes("chat", "-q", "hello")
    assert result.code == 1 and "not available" in result.err


async def test_subagents_go_on_where_they_were_parked(either, model, ran):  # noqa: F811
    bot, away = await either(), {"b"}

    def script(request):
        goal, results = last_text(request)[-1], tool_results(request)
        if goal == "!":
            tasks = [{"goal": "a"}, {"goal": "b"}]
            return "\n".join(results) or Call("delegate_task", tasks=tasks)
        if not results:
            return Call("post", text=goal)
        return OUTAGE if goal in away else f"Posted {goal}"

    model.script = script
    await bot.tell(ALICE, "Both!")
    await parked(bot, 1)
    await either()
    away.clear()
    await all_answered(bot)
    assert re.findall(r"Posted \w", seen_by(bot, ALICE)[-1]) == ["Posted a", "Posted b"]
    assert sorted(ran) == ["a", "b"]
    spent = "SELECT model_calls FROM records WHERE run = 'inbox:1'"
    assert await bot.db.value(spent) == 6

    away.add("b")
    await bot.tell(BOB, "Both!")
    await parked(bot, 1)
    await bot.tell(BOB, "/stop")
    await all_answered(bot, step=0)


async def test_a_group_is_answered_while_a_request_for_approval_is_open(either, model, ran):  # noqa: F811
    bot = await either()
    group = {"chat": bot.chat.group(1), "mention": True}
    request = await asked(bot, ALICE, **group)
    assert await reply_to(bot, BOB, "What about me?", **group) == "Done."
    assert await reply_to(bot, BOB, "/stop", **group) == "Nothing is running."
    await bot.tell(ALICE, "And be brief", **group)
    await press(bot, ALICE, request, "Once")
    history = json.dumps(model.requests[-1]["messages"])
    assert history.index("What about me?") < history.index("Go on") < history.index("And be brief")
    assert ran == [RISKY] and len(model.requests) == 3


async def test_a_member_with_many_topics_leaves_room_for_others(either, model, telegram):
    bot = await either(limits={"conversations": 4})

    async def script(request):
        if "slow" in last_text(request):
            await asyncio.Event().wait()
        return "At once."

    model.script = script
    for topic in range(6):
        await bot.tell(ALICE, "slow", chat=telegram.group(1), thread=f"9{topic}", mention=True)
    await until(lambda: len(model.requests) == 3)
    assert await reply_to(bot, OWNER, "quick") == "At once."


async def test_the_owner_hears_of_a_refused_key(bot, model):
    await bot.ask(OWNER, "/start")
    model.answers(Refuse(401))
    for user in (ALICE, BOB):
        assert "API key" in await bot.ask(user, "hello")
    assert sum("API key" in text for text in seen_by(bot, OWNER)) == 1


@pytest.mark.sqlite
async def test_a_message_that_an_earlier_schema_holds_can_wait(idle_bot, home, model, telegram):
    folder = Path(schema.__file__).with_name("migrations")
    address, sender = Address("telegram", telegram.dm(ALICE)), Sender(telegram.user(ALICE), "A")
    message = Message(
        key="1", id="", address=address, sender=sender, text="old", at=0, private=True
    )
    async with connect(home.database) as db:
        await schema.migrate(db, [path for path in folder.glob("*.sql") if path.name < "0016"])
        await db.execute(
            """INSERT INTO inbox (platform, key, address, urgent, user_id, message, sent_at,
                   received_at) VALUES ('telegram', '1', $1, FALSE, $2, $3, $4, $4)""",
            str(address),
            sender.id,
            TypeAdapter(Message).dump_json(message).decode(),
            idle_bot.clock.now(),
        )
    model.answers(OUTAGE, "Done.")
    await all_answered(await idle_bot.start())
    assert seen_by(idle_bot, ALICE)[-1] == "Done."


async def crash_in(bot, times):
    await bot.stop()
    async with context_in(bot.home) as ctx:
        await ctx.db.execute("UPDATE inbox SET attempts = $1", times)
    await bot.start()


@pytest.mark.parametrize("dies_without_it", [False, True])
async def test_a_message_is_quarantined_only_if_the_gateway_lives_without_it(bot, dies_without_it):
    bot.app.runner.conversations.dispatcher.close()
    await bot.tell(ALICE, "suspect")
    await crash_in(bot, crash_loops.MAX_CRASHES - 1)
    await until(lambda: bot.db.value("SELECT excused FROM inbox"))
    assert not bot.model.requests
    if not dies_without_it:
        bot.model.script = lambda _: asyncio.Event().wait()
        await bot.hurry(lambda: bot.model.requests)
    await crash_in(bot, crash_loops.MAX_CRASHES)
    await bot.settled()
    assert ("set it aside" in seen_by(bot, ALICE)[-1]) != dies_without_it
