"""A zone means what the person who named it meant, wherever it is named."""

import json

import pytest

from profiles.base.files import write_text
from profiles.settings.zones import check_new_zone, check_zone
from tests.bot import ALICE
from tests.commands import hermes
from tests.cron.jobs import create, file_of, wait_for_text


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
