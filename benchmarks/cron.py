"""The cost of many jobs: at start-up, while idle, and when a thousand fall due at once.

Run it as `python -m benchmarks.cron [--profiles N]`. docs/performance.md gives the method.
"""

import argparse
import asyncio
import json
import random
import sqlite3
import statistics
import time
from contextlib import closing
from datetime import UTC, datetime

from benchmarks.harness import GatewayBench
from profiles.home import Home

JOBS_EACH = 10
STARTS = 5
IDLE_SECONDS = 60
ZONES = ("Europe/Paris", "America/New_York", "Asia/Tokyo", "UTC")


class CronBench(GatewayBench):
    """A gateway in which everyone but the owner has jobs."""

    def query(self, statement: str, *values: object) -> list[tuple[float, ...]]:
        with closing(sqlite3.connect(Home(self.home).database, timeout=60)) as db, db:
            return db.execute(statement, values).fetchall()

    async def wait_for_rows(self, count: int, rows: str, pause: float) -> None:
        async with asyncio.timeout(600):
            while self.query(f"SELECT COUNT(*) FROM {rows}") != [(count,)]:  # noqa: ASYNC110
                await asyncio.sleep(pause)

    def add_accounts(self) -> None:
        """As if each member had written once, which is what lets them deliver to their chat."""
        for user in self.users[1:]:
            self.query(
                """INSERT INTO accounts (platform, user_id, name, direct_chat)
                   VALUES ('telegram', ?1, '', ?1)""",
                user,
            )
            self.query("INSERT INTO sightings VALUES ('telegram', ?1, ?1, '', 0)", user)

    def write_jobs(self, reminder_at: float) -> None:
        """One reminder each, and other jobs of many schedules that are not due today."""
        chance, far = random.Random(1), (datetime.now(UTC).isoweekday() + 3) % 7
        for user in self.users[1:]:
            schedules = [f"{chance.randrange(60)} {hour} * * {far}" for hour in range(6, 12)]
            schedules += [f"every {chance.randrange(24, 999)}h" for _ in range(JOBS_EACH - 7)]
            jobs = [{"schedule": each, "prompt": "Write the digest"} for each in schedules]
            moment = datetime.fromtimestamp(reminder_at, UTC).isoformat()
            jobs.append({"schedule": moment, "text": "Stretch"})
            common = {"timezone": chance.choice(ZONES), "deliver": f"telegram:{user}"}
            jobs = [job | common | {"id": str(number)} for number, job in enumerate(jobs)]
            file = Home(self.home).profiles / f"telegram-{user}" / "cron" / "jobs.json"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps({"version": 1, "jobs": jobs}))

    async def time_starts(self, label: str) -> None:
        """The CPU figure runs on for 3 s, so that work put off until after the start counts."""
        wall, cpu = [], []
        for _ in range(STARTS):
            began = time.monotonic()
            await self.start()
            wall.append(time.monotonic() - began)
            await asyncio.sleep(3)
            cpu.append(self.cpu_seconds())
            await self.stop()
        show(label, statistics.median(wall), statistics.median(cpu))


def show(label: str, wall: float, cpu: float) -> None:
    print(f"{label:44}{wall:8.2f} s wall{cpu:8.2f} s CPU", flush=True)


async def run(bench: CronBench, size: int) -> None:
    await bench.time_starts("start-up with no jobs")
    bench.add_accounts()
    bench.write_jobs(time.time() + 86_400)
    began = time.monotonic()
    await bench.start()
    await bench.wait_for_rows(size * JOBS_EACH, "jobs", 0.1)
    show("a start that finds every file new", time.monotonic() - began, bench.cpu_seconds())
    await bench.stop()
    await bench.time_starts(f"start-up with {size * JOBS_EACH:,} jobs")

    await bench.start()
    await asyncio.sleep(10)
    spent = bench.cpu_seconds()
    await asyncio.sleep(IDLE_SECONDS)
    show("idle", IDLE_SECONDS, bench.cpu_seconds() - spent)

    due = time.time() // 1 + 60
    bench.write_jobs(due)
    await bench.wait_for_rows(size, f"jobs WHERE next_at = {due}", 0.5)
    await asyncio.sleep(due - time.time() - 0.1)
    spent = bench.cpu_seconds()
    await bench.wait_for_rows(size, "job_runs WHERE state = 'ran'", 0.05)
    show(f"{size:,} reminders, from due to queued", time.time() - due, bench.cpu_seconds() - spent)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profiles", type=int, default=1000)
    size = parser.parse_args().profiles
    async with CronBench(people=1 + size) as bench:
        await run(bench, size)


if __name__ == "__main__":
    asyncio.run(main())
