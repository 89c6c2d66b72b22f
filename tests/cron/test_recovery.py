"""Jobs and tasks that wait, fail or are stopped, and go on with nobody's help."""

import asyncio
import json

import pytest

from hermes.runtime.serve import wind_down
from tests.agent.work.scripts import wait_for_state
from tests.bot import ALICE, OWNER
from tests.cron.jobs import (
    HOUR,
    create,
    file_of,
    held_at_the_model,
    on_monday_at_seven,
    script_ended,
    seen_by,
    wait_for_text,
)
from tests.gateway.test_parking import OUTAGE, either, parked  # noqa: F401
from tests.standins.model import Call, Refuse, last_text, tool_results
from tests.waiting import until


async def states(bot):
    return [row[0] for row in await bot.db.all("SELECT state FROM job_runs ORDER BY due_at")]


@pytest.mark.parametrize("trouble", [OUTAGE, Refuse(401)])
async def test_reports_come_late_after_a_model_outage(backend, bot, model, trouble):
    await create(bot, name="once", schedule="in 4 minutes", prompt="One-off")
    await create(bot, schedule="every 5m", prompt="Digest")
    model.answers(trouble)
    for count in range(2, 6):
        bot.clock.advance(300)
        await bot.hurry(lambda n=count: bot.db.value("SELECT COUNT(*) = $1 FROM job_runs", n))
        await parked(bot, 2)
    await wait_for_text(bot, ALICE, "has to wait")
    bot.clock.advance(150)
    model.script = lambda request: f"Report: {last_text(request).rpartition('] ')[2]}"
    for report in ("Report: One-off", "Report: Digest"):
        (text,) = await wait_for_text(bot, ALICE, report)
        assert "Late" in text
    assert len(await wait_for_text(bot, ALICE, "has to wait")) == 1
    assert (await states(bot))[:5] == ["ran", "skipped", "skipped", "skipped", "ran"]


async def test_a_run_and_a_task_wait_through_a_restart_and_are_reported_once(either, model):  # noqa: F811
    bot = await either()
    await create(bot, schedule="in 1 minute", prompt="Digest")
    write = Call("terminal", command="echo once >> effects")
    model.script = lambda request: OUTAGE if tool_results(request) else write
    await bot.ask(ALICE, "/board add Look it up")
    await parked(bot, 1)
    await bot.hurry(lambda: bot.db.value("SELECT COUNT(*) = 2 FROM parked"))
    await wait_for_text(bot, ALICE, "has to wait")
    await bot.settled()
    await either()
    before = len(model.requests)
    await bot.hurry(lambda: len(model.requests) > before + 2, step=2)
    model.answers("Finished")
    await bot.hurry(lambda: sum("Finished" in text for text in seen_by(bot, ALICE)) == 2)
    assert len(await wait_for_text(bot, ALICE, "has to wait")) == 1
    assert (file_of(bot, ALICE).parents[1] / "workspace" / "effects").read_text() == "once\n" * 2


async def test_a_parked_run_ends_when_its_job_is_paused(bot, model):
    await create(bot, prompt="Digest")
    model.answers(Refuse(429, retry_after=3000))
    bot.clock.advance(HOUR)
    await bot.hurry(lambda: bot.db.value("SELECT COUNT(*) FROM parked"))
    await bot.ask(ALICE, "/cron pause news")
    await until(lambda: bot.db.value("SELECT state = 'skipped' FROM job_runs"))
    assert not await bot.db.all("SELECT run FROM parked UNION SELECT run FROM journal")


async def test_a_run_waits_for_the_next_days_budget(idle_bot, model):
    bot = await on_monday_at_seven(idle_bot, budgets={"member_daily_tokens": 10})
    await bot.ask(ALICE, "Spend it")
    await bot.ask(ALICE, "/cron add in 1 hour | Digest")
    bot.clock.advance(HOUR)
    await wait_for_text(bot, ALICE, "daily budget")
    bot.clock.advance(16 * HOUR)
    assert "Digest" in (await wait_for_text(bot, ALICE, "Late"))[0]


async def test_a_failing_job_backs_off_reports_once_and_recovers(bot):
    await create(bot, schedule="every 1m", script="cat source.txt")
    for count in range(1, 5):
        assert (await script_ended(bot, count))[-1] == "failed"
    assert await bot.db.value("SELECT next_at - last_at FROM jobs") > 120
    (file_of(bot, ALICE).parents[1] / "workspace" / "source.txt").write_text("It is back")
    assert (await script_ended(bot, 5))[-1] == "ran"
    assert seen_by(bot, ALICE)[-1].endswith("It is back")
    assert len(await wait_for_text(bot, ALICE, "failed")) == 1


async def test_a_stop_lets_a_run_and_a_task_end(bot, model):
    await create(bot, prompt="Digest")
    release = await held_at_the_model(bot)
    before = len(model.requests)
    await bot.ask(ALICE, "/board add Look it up")
    await until(lambda: len(model.requests) > before)
    stopping = asyncio.create_task(wind_down(bot.app))
    drained = [queue.work.dispatcher for queue in bot.app.queues if queue.drains]
    await until(lambda: all(dispatcher.closing.is_set() for dispatcher in drained))
    release.set()
    await stopping
    assert sum("The report" in text for text in seen_by(bot, ALICE)) == 2


async def test_a_script_that_was_cut_off_is_reported_in_words_for_people(bot):
    await create(bot, script="sleep 500")
    bot.clock.advance(HOUR)
    await bot.hurry(lambda: bot.db.value("SELECT started_call FROM journal"))
    await bot.restart()
    assert "The gateway stopped while" in (await wait_for_text(bot, ALICE, "failed"))[0]


async def test_a_members_jobs_in_many_chats_leave_room_for_the_owners(bot, model):
    async def script(request):
        if "slow" in last_text(request):
            await asyncio.Event().wait()
        return "The owner's report"

    await bot.ask(OWNER, "/cron add in 2 hours | quick")
    for chat in (None, *map(bot.chat.group, (1, 2, 3))):
        for number in range(4):
            await bot.ask(
                ALICE, f"/cron add in 1 hour | slow {number}", chat=chat, mention=bool(chat)
            )
    model.script = script
    bot.clock.advance(HOUR)
    await bot.hurry(lambda: len(model.requests) >= 12)
    bot.clock.advance(HOUR)
    await wait_for_text(bot, OWNER, "The owner's report")
    assert sum("slow" in json.dumps(request["messages"]) for request in model.requests) == 12


async def test_a_task_waits_with_no_slot_and_no_try_used_up(backend, idle_bot, model):
    bot = await idle_bot.start(work={"workers": 1})
    write = Call("terminal", command="echo once >> effects")
    model.script = lambda request: OUTAGE if tool_results(request) else write
    for count in (1, 2):
        await bot.ask(ALICE, f"/board add Task {count}")
        await parked(bot, count)
    await bot.ask(ALICE, "/board block 2")
    await until(lambda: bot.db.value("SELECT COUNT(*) = 1 FROM parked"))
    await wait_for_text(bot, ALICE, "has to wait")
    model.answers("Finished")
    await wait_for_text(bot, ALICE, "Task 1 is done")
    assert (await wait_for_state(bot, "tasks", 1, "done"))["errors"] == 0
    assert (file_of(bot, ALICE).parents[1] / "workspace" / "effects").read_text() == "once\n" * 2
