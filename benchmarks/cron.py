"""What many jobs cost a gateway: at start-up, while idle, and when a thousand fall due at once.

Run it as `python -m benchmarks.cron [--profiles N]`. docs/jobs.md gives the method.
"""

import argparse
import asyncio
import json
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime
from pathlib import Path

from profiles.home import Home
from tests.bot import write_settings
from tests.standins.model import ModelServer
from tests.standins.telegram import TelegramServer

JOBS_EACH = 10
STARTS = 5
IDLE_SECONDS = 60
ZONES = ("Europe/Paris", "America/New_York", "Asia/Tokyo", "UTC")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def until(condition: Callable[[], object], pause: float = 0.02) -> None:
    async with asyncio.timeout(600):
        while not condition():  # noqa: ASYNC110 - it watches another process
            await asyncio.sleep(pause)


class Bench:
    def __init__(self, home: Home, model: ModelServer, telegram: TelegramServer, size: int) -> None:
        self.home, self.telegram, self.users = home, telegram, range(10_000, 10_000 + size)
        home.create()
        write_settings(home, model, telegram, telegram={"allowed_users": list(self.users)})

    def query(self, statement: str, *values: object) -> list[tuple[float, ...]]:
        with closing(sqlite3.connect(self.home.database, timeout=60)) as db, db:
            return db.execute(statement, values).fetchall()

    def count(self, rows: str) -> float:
        return self.query(f"SELECT COUNT(*) FROM {rows}")[0][0]

    def meet_everyone(self) -> None:
        """As if each member had written once, which is what lets them deliver to their chat."""
        for user in map(str, self.users):
            self.query(
                """INSERT INTO accounts (platform, user_id, name, direct_chat)
                   VALUES ('telegram', ?1, '', ?1)""",
                user,
            )
            self.query("INSERT INTO sightings VALUES ('telegram', ?1, ?1, '', 0)", user)

    def write_jobs(self, reminder_at: float) -> None:
        """One reminder each, and other jobs of many schedules that are not due today."""
        chance, far = random.Random(1), (datetime.now(UTC).isoweekday() + 3) % 7
        for user in self.users:
            schedules = [f"{chance.randrange(60)} {hour} * * {far}" for hour in range(6, 12)]
            schedules += [f"every {chance.randrange(24, 999)}h" for _ in range(JOBS_EACH - 7)]
            jobs = [{"schedule": each, "prompt": "Write the digest"} for each in schedules]
            moment = datetime.fromtimestamp(reminder_at, UTC).isoformat()
            jobs.append({"schedule": moment, "text": "Stretch"})
            common = {"timezone": chance.choice(ZONES), "deliver": f"telegram:{user}"}
            jobs = [job | common | {"id": str(number)} for number, job in enumerate(jobs)]
            file = self.home.profiles / f"telegram-{user}" / "cron" / "jobs.json"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps({"version": 1, "jobs": jobs}))

    @asynccontextmanager
    async def gateway(self) -> AsyncIterator[int]:
        """Yield its process id, once it polls the platform."""
        self.telegram.listening.clear()
        process = await asyncio.create_subprocess_exec(
            *(Path(sys.executable).with_name("hermes"), "gateway", "run"),
            env={"HERMES_HOME": str(self.home.root), "PATH": os.defpath},
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            await asyncio.wait_for(self.telegram.listening.wait(), 120)
            yield process.pid
        finally:
            process.terminate()
            await process.wait()

    async def time_starts(self, label: str) -> None:
        """The CPU figure runs on for 3 s, so that work put off until after the start counts."""
        wall, cpu = [], []
        for _ in range(STARTS):
            began = time.monotonic()
            async with self.gateway() as pid:
                wall.append(time.monotonic() - began)
                await asyncio.sleep(3)
                cpu.append(cpu_seconds(pid))
        show(label, statistics.median(wall), statistics.median(cpu))


def show(label: str, wall: float, cpu: float) -> None:
    print(f"{label:44}{wall:8.2f} s wall{cpu:8.2f} s CPU", flush=True)


async def run(bench: Bench) -> None:
    size = len(bench.users)
    await bench.time_starts("start-up with no jobs")
    bench.meet_everyone()
    bench.write_jobs(time.time() + 86_400)
    began = time.monotonic()
    async with bench.gateway() as pid:
        await until(lambda: bench.count("jobs") == size * JOBS_EACH, 0.1)
        show("a start that finds every file new", time.monotonic() - began, cpu_seconds(pid))
    await bench.time_starts(f"start-up with {size * JOBS_EACH:,} jobs")
    async with bench.gateway() as pid:
        await asyncio.sleep(10)
        spent = cpu_seconds(pid)
        await asyncio.sleep(IDLE_SECONDS)
        show("idle", IDLE_SECONDS, cpu_seconds(pid) - spent)

        due = time.time() // 1 + 60
        bench.write_jobs(due)
        await until(lambda: bench.count(f"jobs WHERE next_at = {due}") == size, 0.5)
        await asyncio.sleep(due - time.time() - 0.1)
        spent = cpu_seconds(pid)
        await until(lambda: bench.count("job_runs WHERE state = 'ran'") == size, 0.05)
        show(f"{size:,} reminders, from due to queued", time.time() - due, cpu_seconds(pid) - spent)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profiles", type=int, default=1000)
    size = parser.parse_args().profiles
    async with ModelServer() as model, TelegramServer() as telegram:
        with tempfile.TemporaryDirectory() as folder:
            await run(Bench(Home(Path(folder) / "home"), model, telegram, size))


if __name__ == "__main__":
    asyncio.run(main())
