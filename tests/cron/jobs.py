"""Making jobs through the bot, and moving its clock to their runs."""

import asyncio
from datetime import datetime

from tests.bot import ALICE, OWNER
from tests.clocks import MovableClock
from tests.waiting import until

HOUR = 3600


async def on_monday_at_seven(bot, **sections):
    bot.clock = MovableClock(datetime.fromisoformat("2037-01-05T07:00Z").timestamp())
    return await bot.start(**sections)


def profile_of(bot, user):
    return "default" if user == OWNER else f"telegram-{bot.chat.user(user)}"


def file_of(bot, user):
    return bot.home.profiles / profile_of(bot, user) / "cron" / "jobs.json"


def seen_by(bot, user):
    return bot.chat.texts(bot.chat.dm(user))


async def create(bot, user=ALICE, **job):
    job = {"name": "news", "schedule": "every 1h"} | job
    return await bot.use(user, "cronjob", action="create", **job)


async def ended(bot, count, after=HOUR):
    """Let time pass until that many runs have ended, and return their states."""
    bot.clock.advance(after)
    query = "SELECT COUNT(*) >= $1 FROM job_runs WHERE state <> 'open'"
    await bot.hurry(lambda: bot.db.value(query, count), step=1)
    await bot.settled()
    return [row[0] for row in await bot.db.all("SELECT state FROM job_runs ORDER BY due_at")]


async def script_ended(bot, count):
    """The same, with no hurry once the run is there: the sandbox has deadlines on this clock."""
    bot.clock.advance(HOUR)
    await bot.hurry(lambda: bot.db.value("SELECT COUNT(*) >= $1 FROM job_runs", count))
    await until(lambda: bot.db.value("SELECT COUNT(*) = 0 FROM job_runs WHERE state = 'open'"))
    return await ended(bot, count, after=0)


async def wait_for_text(bot, user, words):
    return await bot.hurry(lambda: [text for text in seen_by(bot, user) if words in text])


async def held_at_the_model(bot, answer="The report"):
    """Let the next run reach the model, which answers once the returned event is set."""
    reached, release = asyncio.Event(), asyncio.Event()

    async def script(_):
        reached.set()
        await release.wait()
        return answer

    bot.model.script = script
    bot.clock.advance(HOUR)
    await bot.hurry(reached.is_set)
    return release
