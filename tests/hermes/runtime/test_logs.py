"""The log, its files and `hermes logs`."""

import asyncio
import json
import logging
import stat
import sys

import pytest

from hermes.runtime.log_files import LogReader, LogWriter
from hermes.runtime.logs import _JsonFormatter
from tests.bot import ALICE, write_settings
from tests.commands import HERMES, ForkedGateway, hermes
from tests.standins.model import Call
from tests.waiting import until

DAY = 86_400


async def entries(*words):
    return [json.loads(line) for line in (await hermes("logs", "--json", *words)).out.splitlines()]


def written(home):
    return "".join(file.read_text() for file in home.logs.iterdir())  # midnight begins another


async def delivered(home, run):
    await until(lambda: LogReader(home.logs, lambda e: e["event"] == "delivered", [run]).latest(1))


async def test_one_id_follows_a_message_and_no_text_is_kept(home, model, telegram):
    write_settings(home, model, telegram, owners=[])
    replies = iter([Call("write_file", path="canary.txt", content="canary"), "-", "canary back"])
    async with ForkedGateway(home) as gateway:

        async def script(_):
            if len(model.requests) == 2:
                await telegram.say(ALICE, "one more canary")
                await until(lambda: "inbox:2" in written(home))
            return next(replies)

        model.script = script
        await gateway.start()
        await telegram.say(ALICE, "a canary")
        await delivered(home, "inbox:1")
        await telegram.say(ALICE, "/search canary")
        await delivered(home, "inbox:3")

    steps = await entries("inbox:1")
    assert [each["event"] for each in steps] == ["received", "began", "tool", "ended", "delivered"]
    assert telegram.shown[steps[-1]["acknowledgement"]].text == "canary back"
    assert [each for each in await entries("2") if each["run"] == "inbox:1"] == steps
    assert [each["event"] for each in await entries("3")] == ["received", "replied", "delivered"]
    assert "INFO inbox:1 tool name=write_file failed=False" in (await hermes("logs")).out
    assert await entries("--level", "error") == []
    assert {stat.S_IMODE(file.stat().st_mode) for file in home.logs.iterdir()} == {0o600}
    assert "canary" not in written(home) + gateway.log.read_text()
    assert "this code" in gateway.log.read_text() and "this code" not in written(home)


async def test_text_on_request_is_redacted_and_can_be_followed(home, model, telegram):
    write_settings(home, model, telegram, logs={"message_text": True})
    assert "no log yet" in (await hermes("logs")).err
    token, pipe = telegram.settings()["bot_token"], asyncio.subprocess.PIPE
    follower = await asyncio.create_subprocess_exec(HERMES, "logs", "1", "-f", stdout=pipe)
    try:
        async with ForkedGateway(home) as gateway:
            await gateway.start()
            await telegram.say(ALICE, f"my\n\x1b[2J token is {token}")
            shown = (await follower.stdout.readuntil(b"delivered")).decode()
    finally:
        follower.kill()
        await follower.wait()
    assert r'text="my\n\u001b[2J token is [redacted]"' in shown


@pytest.mark.parametrize("with_text", [False, True])
def test_an_unexpected_error_may_quote_a_message(with_text):
    said = "can" + "ary"
    try:
        try:
            int(said)
        except ValueError as error:
            raise ExceptionGroup("", [OSError("no room"), KeyError(said)]) from error
    except ExceptionGroup:
        record = logging.LogRecord("agent", logging.ERROR, "", 0, "failed", (), sys.exc_info())
    shown = json.loads(_JsonFormatter(str, with_text).format(record))["traceback"]
    assert all(word in shown for word in ("int(said)", "ValueError", "KeyError", "no room"))
    assert (said in shown) == with_text


def line(number):
    return json.dumps({"time": f"{number:09}", "level": "info", "event": "x" * 50})


def numbers(folder, limit=10**6):
    return [int(entry["time"]) for entry in LogReader(folder, bool, ()).latest(limit)]


def test_processes_and_machines_share_a_log_that_keeps_to_its_size_limit(tmp_path):
    writers = [LogWriter(tmp_path, machine, 14, 100_000) for machine in ("a", "a", "b.example")]
    for number in range(3000):
        writers[number % 3].write(line(number), DAY + number * 60)
    assert 80_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) < 110_000
    assert numbers(tmp_path, 500) == list(range(2500, 3000))


def test_old_days_go_and_a_torn_line_costs_only_itself(tmp_path):
    writer = LogWriter(tmp_path, "a", 2, 10**6)
    for day in range(6):
        writer.write(line(day), day * DAY)
    with max(tmp_path.iterdir()).open("a") as file:
        file.write('{"time": "0\n[]\n')
    writer.write(line(6), 5 * DAY)
    assert numbers(tmp_path) == [3, 4, 5, 6]
