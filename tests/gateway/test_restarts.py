"""Real processes, cut off by kill -9 and by SIGTERM."""

import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.bot import ALICE, BOB, OWNER, write_settings
from tests.commands import ForkedGateway, GatewayProcess, hermes, hermes_process
from tests.standins.model import Call, last_text, tool_results
from tests.waiting import until

pytestmark = pytest.mark.sqlite


@pytest.fixture
async def gateway(request, home, model, telegram):
    write_settings(home, model, telegram)
    async with getattr(request, "param", ForkedGateway)(home) as process:
        yield process


def query(home, statement):
    with closing(sqlite3.connect(home.database)) as connection:
        return connection.execute(statement).fetchone()[0]


def answers(telegram, user):
    return [text for text in telegram.texts(telegram.dm(user)) if "▍" not in text]


async def test_kill_9_in_a_tool_repeats_no_effect(home, gateway, model, telegram):
    counter = home.profiles / "default/workspace/counter"
    model.answers(Call("terminal", command="echo bump >> counter; sleep 60"), "Not sure it ran.")
    await gateway.start()
    await telegram.say(OWNER, "bump it")
    await until(lambda: counter.exists() and counter.read_text())
    await gateway.kill()
    await telegram.say(ALICE, "sent while it was down")

    await gateway.start()
    await until(lambda: answers(telegram, OWNER) and answers(telegram, ALICE))
    assert answers(telegram, OWNER) == ["Not sure it ran."]
    assert counter.read_text() == "bump\n"
    (result_text,) = [result for request in model.requests for result in tool_results(request)]
    assert "outcome is unknown" in result_text
    assert query(home, "PRAGMA integrity_check") == "ok"


async def test_an_approval_outlasts_kill_9(home, gateway, model, telegram):
    write_settings(home, model, telegram, boundaries={"require_confirmation_for": "write"})
    model.answers(Call("write_file", path="a.txt", content="yes"), "Written.")
    await gateway.start()
    await telegram.say(OWNER, "write it")
    (request,) = await until(lambda: [m for m in telegram.shown.values() if m.buttons])
    await until(lambda: query(home, "SELECT COUNT(*) FROM outbox WHERE state = 'delivered'"))
    await gateway.kill()
    await telegram.press(OWNER, request, "Once")

    await gateway.start()
    await until(lambda: "Written." in answers(telegram, OWNER))
    assert (home.profiles / "default/workspace/a.txt").read_text() == "yes"
    assert [m for m in telegram.shown.values() if m.buttons] == [request]


@pytest.mark.slow
async def test_a_message_that_keeps_killing_it_is_set_aside_alone(home, gateway, model, telegram):
    deaths = 0

    async def script(request):
        if "poison" in last_text(request) or deaths < 3:
            await asyncio.Event().wait()
        return "fine"

    model.script = script
    await telegram.say(ALICE, "poison")
    await telegram.say(BOB, "a bystander's question")
    for running_turns in (2, 2, 1):  # the last attempts run one at a time
        model.requests.clear()
        await gateway.start()
        await until(lambda turns=running_turns: len(model.requests) == turns)
        await gateway.kill()
        deaths += 1

    await gateway.start()
    await until(lambda: all(answers(telegram, user) for user in (OWNER, ALICE, BOB)))
    assert "set it aside" in answers(telegram, ALICE)[0]
    assert "set aside" in answers(telegram, OWNER)[0]
    assert answers(telegram, BOB) == ["fine"]
    await telegram.say(ALICE, "hello")
    await until(lambda: "fine" in answers(telegram, ALICE))
    assert "poison" not in json.dumps(model.requests[-1])


@pytest.mark.parametrize("gateway", [GatewayProcess], indirect=True)
async def test_beside_a_gateway_and_through_its_sigterm(home, gateway, model, telegram):
    release = asyncio.Event()

    async def script(request):
        await release.wait()
        return "finished"

    await gateway.start(())  # plain `hermes` runs the gateway when a token is set
    await telegram.listening.wait()
    second = await hermes_process("gateway", "run")
    assert second.code == 1
    assert f"process {gateway.process.pid}" in second.err
    assert "Traceback" not in second.err
    assert "You said" in (await hermes_process("chat", "-q", "hi")).out
    assert "telegram: connected" in (await hermes("gateway", "status")).out

    model.script = script
    await telegram.say(ALICE, "slow")
    await until(lambda: len(model.requests) == 2)
    gateway.process.send_signal(signal.SIGTERM)
    await until(lambda: "Finishing" in gateway.log.read_text())
    await telegram.say(BOB, "too late")
    await until(lambda: query(home, "SELECT COUNT(*) FROM inbox") == 3)
    release.set()
    assert await gateway.process.wait() == 0
    assert (answers(telegram, ALICE), answers(telegram, BOB)) == (["finished"], [])
    assert query(home, "SELECT COUNT(*) FROM inbox WHERE state = 'open'") == 1
    assert "Traceback" not in gateway.log.read_text()


def test_a_hangup_is_a_gentle_stop_unless_it_is_ignored():
    def hang_up(disposition):
        code = f"""if True:
            import asyncio, signal
            from hermes.cli.gateway import shutdown_on_signal
            async def main():
                shutdown = shutdown_on_signal()
                signal.raise_signal(signal.SIGHUP)
                if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                    await shutdown.wait()
                print(shutdown.is_set())
            signal.signal(signal.SIGHUP, signal.{disposition})
            asyncio.run(main())"""
        return subprocess.check_output([sys.executable, "-c", code], text=True, timeout=60)

    assert (hang_up("SIG_DFL"), hang_up("SIG_IGN")) == ("True\n", "False\n")


async def test_planned_restarts_never_set_a_message_aside(bot, model, telegram):
    model.script = lambda _: asyncio.Event().wait()
    await bot.tell(ALICE, "long")
    for attempt in range(1, 5):
        await until(lambda attempt=attempt: len(model.requests) == attempt)
        await bot.stop()
        if attempt == 4:
            model.answers("at last")
        await bot.start()
    await bot.settled()
    assert answers(telegram, ALICE) == ["at last"]
    assert answers(telegram, OWNER) == []


async def test_a_full_disk_acknowledges_nothing_and_passes(bot, telegram):
    async def limit_pages(count):
        await bot.db.execute(f"PRAGMA max_page_count = {count}")

    await limit_pages(1)  # SQLite takes this as "no more than now"
    for number in range(8):
        await telegram.say(ALICE, f"{number} " + "x" * 1900)
    supervisor = bot.app.runner.supervisors["telegram"]
    await until(lambda: "disk" in supervisor.problem)
    assert telegram.pending
    await limit_pages(2**30)
    await bot.hurry(lambda: "7 xx" in "".join(answers(telegram, ALICE)))
    assert all(f"{number} xx" in "".join(answers(telegram, ALICE)) for number in range(8))
