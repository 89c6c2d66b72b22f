"""Jobs that skip weeks, and jobs that end. The clock starts on Monday 5 January 2037, 07:00 UTC."""

import json

from profiles.base.files import write_text
from tests.bot import ALICE
from tests.cron.jobs import HOUR, create, ended, file_of, seen_by, wait_for_text

DAY = 24 * HOUR


async def test_every_other_tuesday_keeps_its_weeks(bot):
    await bot.ask(ALICE, "/timezone Europe/Paris")
    said = await create(bot, schedule="Every other Tuesday at 7pm", text="Bins")
    assert "every other week on Tuesday at 19:00" in said
    assert all(f"- Tue 2037-{day} 19:00 CET" in said for day in ("01-06", "01-20", "02-03"))
    by_hand = {"id": "hand", "schedule": "every other tuesday 7pm", "text": "Glass"}
    made, *_ = json.loads(file_of(bot, ALICE).read_text())["jobs"]
    by_hand["deliver"] = made["deliver"]
    assert made["schedule"] == "every other tuesday at 7pm starting 2037-01-06"
    write_text(file_of(bot, ALICE), json.dumps({"jobs": [made, by_hand]}))
    await bot.ask(ALICE, "/cron")
    await ended(bot, 2, after=7 * DAY)  # tomorrow is a Tuesday without a run

    for job in ("news", "hand"):
        await bot.ask(ALICE, f"/cron pause {job}")
        assert "runs:\n- Tue 2037-01-20 19:00 CET" in await change(bot, job, action="resume")
        assert "runs:\n- Tue 2037-01-20 19:00 JST" in await change(bot, job, timezone="Tokyo")
        said = await change(bot, job, schedule="every other wednesday at 8pm")
        assert "runs:\n- Wed 2037-01-21 20:00 JST" in said
    # The file alone holds the weeks, as when it is copied to another home.
    write_text(file_of(bot, ALICE), json.dumps({"jobs": [made | {"id": "copy"}]}))
    assert "Next: Tue 2037-01-20 19:00 CET" in await bot.ask(ALICE, "/cron")
    said = await change(bot, "copy", schedule="every other tuesday 7pm starting tomorrow")
    assert "runs:\n- Tue 2037-01-13 19:00 CET" in said

    write_text(file_of(bot, ALICE), json.dumps({"jobs": [by_hand | {"schedule": "biweekly"}]}))
    assert "On which day?" in (await wait_for_text(bot, ALICE, "Job 1 in"))[0]


async def change(bot, job, action="update", **fields):
    return await bot.use(ALICE, "cronjob", action=action, job_id=job, **fields)


async def test_a_job_that_has_reached_its_end_says_so_once(bot):
    await bot.ask(ALICE, "/timezone UTC")
    said = await create(bot, name="pills", schedule="daily at 8am, 2 times", text="Pills")
    assert said.count("\n- ") == 2
    await create(bot, name="plants", schedule="daily at 8am until tomorrow", text="Plants")
    await create(bot, name="missed", schedule="daily 7:30am for 2 days", text="No", missed="skip")
    await create(bot, name="single", schedule="today 8am", text="Once")

    def ends():
        return sorted(text.split()[0] for text in seen_by(bot, ALICE) if "reached its end" in text)

    await ended(bot, 4)
    assert ends() == []
    await ended(bot, 7, after=DAY)
    await bot.ask(ALICE, "/cron run pills")
    await ended(bot, 8, after=DAY)
    assert ends() == ["“missed”", "“pills”", "“plants”"]
    assert (await bot.ask(ALICE, "/cron")).count("It is finished") == 4
    assert "never fires" in await bot.ask(ALICE, "/cron resume plants")
    assert "no longer has an end" in await change(bot, "plants", schedule="daily at 9am")
