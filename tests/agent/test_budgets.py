"""Budgets and usage, from the chat."""

import asyncio
import json
from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from agent.messages import UserMessage
from agent.model import Request
from agent.turn import BudgetReached, SpendLimit
from profiles.base.errors import HermesError
from profiles.settings.budgets import UNLIMITED, Budgets
from tests.agent.contexts import tool_context
from tests.bot import ALICE, BOB, OWNER
from tests.clocks import MovableClock
from tests.commands import hermes
from tests.standins.model import Call, Events, Refuse, chunk, tokens
from tests.waiting import until

DAY = 86_400
HELLO = Request(messages=[UserMessage("hello")])


@pytest.fixture
def idle_bot(idle_bot):
    idle_bot.clock = MovableClock(datetime(2030, 5, 1, 12, tzinfo=UTC).timestamp())
    return idle_bot


def notices(bot):
    return [text for text in bot.chat.texts(bot.chat.dm(OWNER)) if "budgets." in text]


async def test_a_day_budget_outlasts_a_restart_tells_the_owner_once_and_resets(idle_bot, model):
    budgets = {"member_daily_tokens": 10}
    bot = await idle_bot.start(budgets=budgets)
    model.answers("Hello.")
    assert await bot.ask(OWNER, "hi") == await bot.ask(ALICE, "hi") == "Hello."
    assert "daily budget of 10 tokens. It resets at 00:00 UTC" in await bot.ask(ALICE, "more")
    await until(lambda: notices(bot))
    await bot.restart(budgets=budgets)
    assert "daily budget" in await bot.ask(ALICE, "more")
    assert len(model.requests) == 2
    assert await bot.ask(BOB, "hi") == "Hello."
    assert len(notices(bot)) == 1
    bot.clock.advance(DAY)
    assert await bot.ask(ALICE, "hi") == "Hello."


async def test_a_group_draws_on_the_budget_of_whoever_asks(idle_bot, model, telegram):
    people = {f"telegram-{telegram.user(BOB)}": {"daily_tokens": "1M"}}
    bot = await idle_bot.start(budgets={"member_daily_tokens": 10, "people": people})
    model.answers("Hello.")
    group = {"chat": telegram.group(1), "mention": True}
    for user in (ALICE, BOB, BOB, OWNER, OWNER):
        assert await bot.ask(user, "hi", **group) == "Hello."
    assert "daily budget" in await bot.ask(ALICE, "hi")


async def test_the_home_has_a_budget_in_money(idle_bot, model):
    prices = {"input_price": 1e6, "output_price": 0}
    bot = await idle_bot.start(model=prices, budgets={"home_daily_cost": 5})
    await bot.ask(ALICE, "hi")
    assert "everyone on this bot shares" in await bot.ask(BOB, "hi")
    assert await bot.db.value("SELECT cost FROM usage") == tokens(model.requests[0])


async def test_money_needs_the_price_of_every_model(idle_bot, model):
    with pytest.raises(HermesError, match=r"spare has none\. Set its input_price"):
        await idle_bot.start(
            model={"input_price": 1, "output_price": 2},
            fallback_providers=[model.settings(name="spare")],
            budgets={"people": {"telegram-2": {"daily_cost": 1}}},
        )


async def test_a_turn_stops_at_its_budget_and_the_next_goes_on(idle_bot, model):
    bot = await idle_bot.start(budgets={"turn_tokens": 10})
    model.answers(Call("write_file", path="a.txt", content="a"), "Done.")
    assert "turn stopped at its budget of 10 tokens" in await bot.ask(ALICE, "work")
    assert await bot.ask(ALICE, "go on") == "Done."


async def test_a_jobs_cap_covers_its_children_and_a_spend_limit_replaces_it(idle_bot, home):
    meter = (await idle_bot.start(budgets={"job_tokens": 5})).app.meter
    job, child = tool_context(home).turn, tool_context(home).turn
    job.kind, child.kind = "job", "task"
    await meter.model(job).complete(HELLO)
    child.spending, child.spend_limit = job.spending, job.spend_limit
    with pytest.raises(BudgetReached, match="5 tokens"):
        await meter.model(child, "summary").complete(HELLO)
    job.spend_limit = SpendLimit(tokens=1000)
    await meter.model(job).complete(HELLO)
    assert job.spending.model_calls == 2
    job.spend_limit = SpendLimit(cost=1)
    with pytest.raises(HermesError, match="needs the price"):
        await meter.model(job).complete(HELLO)


async def test_parallel_turns_overshoot_by_at_most_a_call_each(idle_bot, home, model):
    meter = (await idle_bot.start(budgets={"owner_daily_tokens": 5})).app.meter

    async def spend():
        with pytest.raises(BudgetReached):
            while True:
                await meter.model(tool_context(home).turn).complete(HELLO)

    await asyncio.gather(spend(), spend(), spend())
    assert 1 <= len(model.requests) <= 3


async def test_a_cancelled_call_is_charged_by_estimate(bot, home, model):
    async def stalls(_):
        yield "word " * 80
        await asyncio.Event().wait()

    model.script, shown = stalls, []
    gated = bot.app.meter.model(tool_context(home).turn)
    call = asyncio.create_task(gated.complete(HELLO, shown.append))
    await until(lambda: shown)
    call.cancel()
    await asyncio.wait([call])
    assert call.cancelled()
    assert 90 <= await bot.db.value("SELECT output_tokens FROM usage") <= 100


async def test_an_attempt_that_broke_off_is_charged_and_a_refused_one_is_not(bot, model):
    model.answers(Events([chunk(content="word " * 80)]), "Hello.", Refuse(400))
    assert await bot.ask(ALICE, "hi") == "Hello."
    await bot.ask(ALICE, "again")
    assert await bot.db.value("SELECT calls FROM usage") == 2


async def test_usage_shows_ones_own_and_an_owner_in_private_everyones(bot, model, telegram):
    alice = f"telegram-{telegram.user(ALICE)}"
    await bot.ask(ALICE, "hi")
    spent = await bot.db.value("SELECT input_tokens + output_tokens FROM usage")
    assert f"Today: {spent:,} of 2,000,000 tokens" in await bot.ask(ALICE, "/usage")
    assert f"{alice}: {spent:,} tokens" in await bot.ask(OWNER, "/usage")
    assert alice not in await bot.ask(BOB, "/usage")
    in_group = await bot.ask(OWNER, "/usage", chat=telegram.group(1))
    assert "0 of 20,000,000" in in_group
    assert alice not in in_group
    [row] = json.loads((await hermes("usage", "--json")).out)
    assert (row["person"], row["input_tokens"]) == (alice, tokens(model.requests[0]))
    assert alice in (await hermes("usage", "--days", 1)).out
    assert "from 1 to 400" in (await hermes("usage", "--days", 0)).err


async def test_old_days_are_dropped(bot, home):
    for _ in range(3):
        await bot.app.meter.model(tool_context(home).turn).complete(HELLO)
        bot.clock.advance(300 * DAY)
    assert await bot.db.value("SELECT COUNT(*) FROM usage") == 2


@pytest.mark.parametrize("spelling", ["sk-test/12345678", "sk-test\\/1234567\\u0038"])
async def test_a_secret_in_a_tool_call_is_not_kept(idle_bot, model, spelling):
    bot = await idle_bot.start(model={"api_key": "sk-test/12345678"})
    model.answers(Call.raw("write_file", f'{{"path": "a", "content": "{spelling}"}}'), "Done.")
    await bot.ask(ALICE, "save it")
    stored = "".join(row[0] for row in await bot.db.all("SELECT body FROM messages"))
    assert "[redacted]" in stored
    assert "1234567" not in stored


def test_amounts_are_read_as_people_write_them():
    written = {"2,000,000": 2_000_000, "1.5M": 1_500_000, "500k": 500_000, "Unlimited": UNLIMITED}
    assert {text: Budgets(turn_tokens=text).turn_tokens for text in written} == written
    for bad in ({"turn_tokens": "1,5"}, {"turn_cost": "nan"}, {"people": {"telegram:2": {}}}):
        with pytest.raises(ValidationError):
            Budgets(**bad)
