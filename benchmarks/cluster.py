"""A cluster's throughput, and what it loses when its parts are killed.

Run it as `python -m benchmarks.cluster throughput|ordeal`. docs/cluster.md gives the method.
"""

import argparse
import asyncio
import contextlib
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from adapters.base import REPEAT_MARK
from benchmarks.harness import use_only
from profiles.home import Home
from tests.cluster import TIMEOUT_SECONDS, Cluster, FaultRun
from tests.servers import PostgresServer, RedisServer
from tests.standins.model import ModelServer
from tests.standins.telegram import TelegramServer
from tests.waiting import until

FAULTS = Counter(
    kill_worker=10,
    freeze_worker=2,
    stop_worker=2,
    kill_gateway=2,
    restart_redis=3,
    restart_postgres=3,
)


@contextlib.asynccontextmanager
async def new_cluster(postgres, redis, people, **settings):
    with tempfile.TemporaryDirectory() as folder:
        use_only(home := Home(Path(folder, "home")))
        os.environ["HERMES_DATABASE_URL"] = postgres.new_schema()
        os.environ["HERMES_REDIS_URL"] = redis.url
        async with (
            ModelServer() as model,
            TelegramServer() as telegram,
            Cluster(home, model, telegram, range(2, people + 2), **settings) as cluster,
        ):
            yield cluster


async def turns_a_second(postgres, redis, workers, options):
    async def slowly(_):
        await asyncio.sleep(options.model_seconds)
        return "Done."

    async def all_ended():
        await asyncio.sleep(0.2)
        return await cluster.db.value("SELECT COUNT(*) = $1 FROM records", options.turns)

    async with new_cluster(postgres, redis, options.turns, slots=options.slots) as cluster:
        cluster.model.script = slowly
        await cluster.start(gateways=1, workers=workers)
        began = time.time()
        for person in cluster.people:
            await cluster.telegram.say(person, "Hello")
        await until(all_ended, TIMEOUT_SECONDS)
        ended = await cluster.db.value("SELECT MAX(started_at + seconds) FROM records")
        return options.turns / (ended - began)


async def throughput(postgres, redis, options):
    for workers in (1, 2, 4):
        rate = await turns_a_second(postgres, redis, workers, options)
        print(
            f"{workers} worker{'s' if workers > 1 else ''}: {rate:.1f} turns a second", flush=True
        )


async def ordeal(postgres, redis, options):
    async with new_cluster(postgres, redis, 40, lease_seconds=5) as cluster:
        await cluster.start(gateways=2, workers=3)
        began, run = time.monotonic(), FaultRun(cluster, postgres, redis, options.seed)
        try:
            wrong = await run.run(options.count, list(FAULTS.elements()))
        finally:
            if options.log:
                options.log.write_text(cluster.logs())
        repeats = sum(each.text.endswith(REPEAT_MARK) for each in cluster.telegram.shown.values())
    print(f"{options.count} turns and tasks in {time.monotonic() - began:.0f} s, through:")
    print(", ".join(f"{count} x {fault.replace('_', ' ')}" for fault, count in FAULTS.items()))
    print(f"Messages marked as a possible repeat: {repeats}")
    if wrong:
        sys.exit("\n".join(f"{count} {what}" for what, count in wrong.items()))
    print("None lost, none committed twice, none out of order, and no effect repeated.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(required=True)
    (mode := modes.add_parser("throughput")).set_defaults(run=throughput)
    mode.add_argument("--turns", type=int, default=320)
    mode.add_argument("--slots", type=int, default=8)
    mode.add_argument("--model-seconds", type=float, default=2)
    (mode := modes.add_parser("ordeal")).set_defaults(run=ordeal)
    mode.add_argument("--count", type=int, default=1000)
    mode.add_argument("--seed", type=int, default=1)
    mode.add_argument("--log", type=Path, help="keep the processes' logs in this file")
    options = parser.parse_args()
    with PostgresServer(durable=True) as postgres, RedisServer() as redis:
        asyncio.run(options.run(postgres, redis, options))


if __name__ == "__main__":
    main()
