"""kill -9 at seeded moments. CRON_KILLS=30 makes it longer."""

import asyncio
import json
import os
import random
import sys
from collections import Counter

import pytest

from cron.store import JobStore
from tests.bot import context_in, write_settings
from tests.clocks import MovableClock
from tests.standins.model import last_text
from tests.waiting import until

KILLS = int(os.environ.get("CRON_KILLS", 3))
CHATS = range(7000, 7060)
START, DAY = 2_000_000_000, 86_400


@pytest.mark.timeout(120 + 20 * KILLS)
@pytest.mark.slow
async def test_each_due_time_is_recorded_once_and_delivered(home, model, telegram):
    chance, rounds = random.Random(6), KILLS + 1
    model.script = lambda request: last_text(request).split()[-1]
    write_settings(home, model, telegram)
    jobs = [
        {"schedule": "every 1d", "deliver": f"telegram:{chat}"}
        | {"text" if chat % 5 else "prompt": f"marker{chat}"}
        for chat in CHATS
    ]
    file = home.profiles / "default" / "cron" / "jobs.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"version": 1, "jobs": jobs}))
    queued = """SELECT EXISTS (SELECT 1 FROM job_runs WHERE state = 'open')
              OR EXISTS (SELECT 1 FROM outbox WHERE state <> 'delivered')"""

    async with context_in(home, MovableClock(START)) as ctx:
        db = ctx.db
        await JobStore(ctx).load("default")

        async def live(day):
            """Every job falls due as the process starts. All but the last are cut short."""
            recorded = "SELECT COUNT(*) >= $1 FROM job_runs"
            await until(lambda: db.value(recorded, day * len(CHATS)))
            if day < rounds:
                # A job with two runs open would skip its third.
                older = "SELECT COUNT(*) = 0 FROM job_runs WHERE state = 'open' AND due_at < $1"
                await until(lambda: db.value(older, START + (day - 0.5) * DAY))
                ended = "SELECT COUNT(*) >= $1 FROM job_runs WHERE state <> 'open'"
                goal = (day - 1) * len(CHATS) + chance.randrange(len(CHATS))
                await until(lambda: db.value(ended, goal))
                await asyncio.sleep(chance.uniform(0, 0.3))
            else:
                await until(lambda: db.value(f"SELECT NOT ({queued})"), 100)

        for day in range(1, rounds + 1):
            process = await asyncio.create_subprocess_exec(
                sys.executable, "-m", "tests.cron.hurried_gateway", str(START + day * DAY + 5)
            )
            try:
                await live(day)
            finally:
                process.kill()
                await process.wait()

        runs = await db.all("SELECT run, state FROM job_runs")
        messages = await db.all("SELECT run, doubts FROM outbox")
    assert Counter(run["state"] for run in runs) == {"ran": rounds * len(CHATS)}
    assert sorted(message["run"] for message in messages) == sorted(run["run"] for run in runs)
    for chat in CHATS:
        texts = telegram.texts(str(chat))
        assert len(texts) >= rounds and all(f"marker{chat}" in text for text in texts)
    # Only a send that a kill left with an unknown outcome may show twice.
    assert len(telegram.shown) - len(runs) <= sum(message["doubts"] for message in messages)
