"""A zone means what the person who named it meant, wherever it is named."""

import json
import re
import time
from datetime import UTC

import pytest
import tzlocal

from agent.learning.procedure.runs import RecordedRun
from profiles.base.files import write_text
from profiles.settings.zones import check_new_zone, check_zone
from tests.adapters.terminal.test_clients import arrival, client_of
from tests.bot import ALICE, BOB, OWNER, Bot
from tests.commands import hermes
from tests.cron.jobs import create, ended, file_of, on_monday_at_seven, wait_for_text
from tests.standins.slack import SlackServer


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        *(("GMT+3", "UTC+3"), ("gmt -3", "UTC-3"), ("UTC+08:00", "UTC+8"), ("UTC−5", "UTC-5")),
        *(("+0530", "UTC+5:30"), ("GMT-3:30", "UTC-3:30"), ("UTC+0", "UTC")),
        *(("new york", "America/New_York"), ("Etc/GMT+3", "Etc/GMT+3")),
    ],
)
def test_an_offset_has_the_sign_that_people_give_it(typed, stored):
    assert check_new_zone(typed) == check_zone(stored) == stored


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        *(("PST", "Los_Angeles"), ("ist", "Kolkata"), ("AEST", "Sydney"), ("EST", "New_York")),
        *(("WIB", "by its city"), ("Europe/Berlni", "Berlin"), ("UTC+15", "to UTC.14")),
    ],
)
def test_what_is_not_certain_is_asked_again(typed, advice):
    with pytest.raises(ValueError, match=advice):
        check_new_zone(typed)


async def test_the_command_line(home):
    ran = await hermes("cron", "next", "daily 9am", "--tz", "GMT+3", "--from", "2030-01-01T08:00")
    assert ran.out.startswith("2030-01-01T09:00:00+03:00")


async def test_the_chat_the_tool_and_the_files(bot):
    assert "UTC+3" in await bot.ask(ALICE, "/timezone GMT+3")
    await bot.ask(ALICE, "/cron remind daily at 11:00 | Stretch")
    await create(bot, schedule="tomorrow at 13:30", text="Water", timezone="GMT+5:30")
    assert "New_York" in await create(bot, text="Never", timezone="EST")
    jobs = json.loads(file_of(bot, ALICE).read_text())["jobs"]
    jobs.append({"schedule": "daily 5am", "text": "Own", "timezone": "GMT-3"})
    jobs.append({"schedule": "daily 4pm", "text": "The profile's"})
    write_text(file_of(bot, ALICE).parent.with_name("config.yaml"), "timezone: GMT+8")
    write_text(file_of(bot, ALICE), json.dumps({"jobs": jobs}))
    await bot.ask(ALICE, "/cron")
    due = [row[0] % 86_400 / 3600 for row in await bot.db.all("SELECT next_at FROM jobs")]
    assert due == [8] * 4


async def test_a_stored_zone_keeps_its_meaning_and_its_person_is_told(bot):
    job = {"id": "a", "schedule": "daily 5am", "text": "Stretch", "timezone": "Etc/GMT+3"}
    await bot.ask(ALICE, "/timezone Etc/GMT+3")
    write_text(file_of(bot, ALICE), json.dumps({"jobs": [job]}))
    assert "which is UTC-3" in (await wait_for_text(bot, ALICE, "/cron edit a timezone"))[0]
    assert "which is UTC-3" in await bot.ask(ALICE, "/timezone")
    assert await bot.db.value("SELECT next_at FROM jobs") % 86_400 == 8 * 3600


def stamps(model):
    """The zones in the stamps of the last request's messages."""
    said = (str(each["content"]) for each in model.requests[-1]["messages"][1:])
    return re.findall(r"\[\w{3} [\d-]+ \d\d:\d\d ([^]]+)\]", "\n".join(said))


async def test_an_unknown_zone_is_asked_for_once_and_follows_its_person(bot, model):
    await bot.ask(ALICE, "Remind me at 7pm")
    assert stamps(model) == ["UTC; their zone unknown"]
    await create(bot, schedule="daily 7pm", text="Copied from the stamp", timezone="UTC")
    assert "not set" in await bot.ask(ALICE, "/timezone")
    await create(bot, schedule="daily 7pm", text="Bins", timezone="Tokyo")
    await bot.ask(BOB, "/timezone New York")

    group = {"chat": bot.chat.group(1), "mention": True}
    for user in (ALICE, BOB, OWNER):
        await bot.ask(user, "What time is it?", **group)
    assert stamps(model) == ["JST", "EST", "UTC; their zone unknown"]
    job = {"schedule": "daily 4:30pm", "text": "Tea"}
    assert "16:30 JST" in await bot.use(ALICE, "cronjob", where=group, action="create", **job)
    record = await bot.db.one("SELECT * FROM records ORDER BY id DESC LIMIT 1")
    assert str(RecordedRun.of(record, UTC).context.zone) == "Asia/Tokyo"

    model.answers("The news.")
    await bot.ask(BOB, "/cron add in 5 minutes | Find today's news", **group)
    await ended(bot, 1, after=300)
    assert stamps(model) == ["EST"]


async def test_slack_says_where_someone_is(home, model):
    async with SlackServer() as slack:
        slack.zones = {slack.user(ALICE): "Asia/Kolkata", slack.user(BOB): "Mars/Olympus"}
        bot = await on_monday_at_seven(Bot(home, model, slack))
        try:
            group = {"chat": slack.group(1), "mention": True}
            said = await bot.ask(ALICE, "!cron remind daily 4pm | Tea", **group)
            assert "16:00 IST" in said
            await bot.ask(ALICE, "hello", **group)
            assert stamps(model) == ["IST"]
            assert "19:00 IST" in await create(bot, schedule="every other tuesday 7pm", text="Bins")
            profile = await bot.ctx.profiles.open(f"slack-{slack.user(ALICE).lower()}")
            assert profile.settings.timezone == "Asia/Kolkata"
            await bot.ask(ALICE, "!timezone Tokyo")
            await bot.ask(ALICE, "hello")
            assert set(stamps(model)) == {"JST"}
            await bot.ask(BOB, "hello")
            assert stamps(model) == ["UTC; their zone unknown"]
        finally:
            await bot.stop()


async def test_a_terminal_is_in_the_machines_zone(bot, model, monkeypatch):
    async with client_of(bot) as client:
        for zone, stamp in (("UTC", "UTC; their zone unknown"), ("Asia/Tokyo", "JST")):
            try:
                with monkeypatch.context() as patch:
                    patch.setenv("TZ", zone)
                    time.tzset()
                    tzlocal.reload_localzone()
                    client.say("hello", steers=False)
                    await arrival(client)
            finally:
                time.tzset()
                tzlocal.reload_localzone()
            assert stamps(model)[-1] == stamp
