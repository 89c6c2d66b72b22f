"""Reminders, reports and tasks' results that were asked for on the machine itself."""

import aiohttp
import pytest

from hermes import HermesAgent
from tests.adapters.terminal.test_clients import arrival, client_of
from tests.agent.work.scripts import ScriptedRoles
from tests.bot import write_settings
from tests.commands import hermes
from tests.hermes.console.visiting import ConsoleClient, link_of, text_of
from tests.waiting import until

REMIND = "/cron remind in 1 minute | Stretch"


async def confirmed(bot):
    await until(lambda: bot.db.one("SELECT 1 FROM outbox WHERE state = 'delivered'"))


async def falls_due(bot):
    await confirmed(bot)
    bot.clock.advance(60)
    ended = "SELECT state FROM job_runs WHERE state <> 'open'"
    assert await bot.hurry(lambda: bot.db.value(ended)) == "ran"


async def test_a_reminder_arrives_in_the_terminal(bot):
    async with client_of(bot) as client:
        client.say(REMIND, steers=False)
        assert (await arrival(client)).text.endswith("to terminal:default.")
        await falls_due(bot)
        assert (await arrival(client)).text == "Stretch"


@pytest.mark.parametrize("asked", ["/cron add in 1 minute | Report", "/board add Count herons"])
async def test_a_result_waits_for_a_terminal_through_a_restart(backend, bot, model, asked):
    ScriptedRoles(model, build=["Nine herons."], chat=["Nine herons."])
    async with client_of(bot) as client:
        client.say(asked, steers=False)
        await arrival(client)
        await confirmed(bot)
    queued = "SELECT platform FROM outbox WHERE text LIKE '%Nine herons.%'"
    assert await bot.hurry(lambda: bot.db.value(queued), step=5) == "terminal"
    await bot.restart()
    async with client_of(bot) as client:
        assert "Nine herons." in (await arrival(client)).text


async def test_a_reminder_waits_for_the_console(idle_bot):
    bot = await idle_bot.start(console={"enabled": True, "port": 0})
    async with aiohttp.ClientSession() as http:
        visitor = ConsoleClient(http, await link_of(bot))
        async with visitor.chat() as tab:
            await tab.ask(REMIND)
            await confirmed(bot)
        await falls_due(bot)
        async with visitor.chat() as tab:
            assert text_of(await tab.next(kind="notice")) == "Stretch"


async def test_a_reminder_waits_for_the_editors_session(bot, tmp_path):
    from tests.adapters.acp.editor import editor_on

    async with editor_on(bot.home) as editor:
        session = await editor.open(tmp_path.parent)
        await editor.prompt(REMIND)
        await confirmed(bot)
    await falls_due(bot)
    async with editor_on(bot.home) as editor:
        await editor.open(tmp_path.parent, session)
        await until(lambda: "Stretch" in editor.text)


async def test_a_reminder_comes_with_a_programs_next_call(bot):
    notices = []
    agent = HermesAgent(home=bot.home.root, on_notice=notices.append)
    await agent.arun(REMIND)
    await falls_due(bot)
    await agent.arun("hello")
    assert notices == ["Stretch"]


async def test_with_no_gateway_a_reminder_says_that_it_needs_one(home, model):
    write_settings(home, model)
    assert "hermes gateway run" in (await hermes("chat", "-q", REMIND)).out
