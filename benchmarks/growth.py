"""A gateway's speed as its home grows, and its memory as it runs.

Run it as `python -m benchmarks.growth speed|memory`. docs/performance.md gives the method.
"""

import argparse
import asyncio
import random
import statistics

from benchmarks.harness import GatewayBench, answer_to
from benchmarks.search import Language, fill
from profiles.home import Home
from profiles.store.schema import open_database
from tests.standins.model import Call, last_text, tool_results

PEOPLE = 1000
AT_ONCE = 5  # enough to reach the rate at which Telegram takes answers
TIMED_PEOPLE = 20  # so that none has more than a message a second
TIMED_TURNS = 200
UNIQUE_COLUMNS = {"inbox": "key", "outbox": "key", "records": "run"}


async def in_parallel(bench, messages):
    waiting = iter(messages)

    async def one_at_a_time():
        for message in waiting:
            await bench.turn(*message)

    await asyncio.gather(*(one_at_a_time() for _ in range(AT_ONCE)))


async def age(bench, messages):
    """Give every person a real turn, then earlier conversations and the rows that they leave."""
    await bench.start()
    await in_parallel(bench, ((person,) for person in bench.people))
    await asyncio.sleep(1)
    await bench.kill()
    async with open_database(Home(bench.home)) as db:
        profiles = sorted(folder.name for folder in Home(bench.home).profiles.iterdir())
        await fill(db, Language(seed=1), messages, profiles)
        for table, unique in UNIQUE_COLUMNS.items():
            names = [row["name"] for row in await db.all(f"PRAGMA table_info({table})")]
            names = ", ".join(name for name in names if name not in ("id", unique))
            await db.execute(
                f"""WITH RECURSIVE copies (copy) AS
                        (SELECT 2 UNION ALL SELECT copy + 1 FROM copies WHERE copy < $1)
                    INSERT INTO {table} ({unique}, {names})
                    SELECT {unique} || '#' || copy, {names} FROM copies, {table}""",
                messages // 2 // PEOPLE,
            )


async def speed(options):
    async with GatewayBench(PEOPLE) as empty, GatewayBench(PEOPLE) as grown:
        await age(grown, options.messages)
        turns = {empty: [], grown: []}
        for bench in turns:
            await bench.start()
            await in_parallel(bench, ((person,) for person in bench.people[:TIMED_PEOPLE]))
        for number in range(TIMED_TURNS):
            for bench, seconds in turns.items():  # by turns, so that the machine's drift cancels
                await asyncio.sleep(0.05)
                seconds.append(await bench.turn(1 + number % TIMED_PEOPLE))
        size = (grown.home / "gateway.db").stat().st_size / 2**20
    before, after = (1000 * statistics.median(seconds) for seconds in turns.values())
    print(f"A turn in an empty home: {before:.1f} ms")
    print(f"With {PEOPLE:,} profiles and {options.messages:,} messages ({size:.0f} MB): ", end="")
    print(f"{after:.1f} ms, or {after / before:.2f} times as long")


def working(request):
    """One request in ten has the model write a 20 kB file and read it back."""
    results = len(tool_results(request))
    if "with the report" not in last_text(request) or results == 2 or "tools" not in request:
        return f"{answer_to(request)} {'and so on ' * 40}"
    if results:
        return Call("read_file", path="report.txt")
    return Call("write_file", path="report.txt", content="A line of the report.\n" * 900)


async def memory(options):
    chance, language, step = random.Random(1), Language(seed=1), options.turns // 10
    with_report = (" with the report" * (chance.random() < 0.1) for _ in range(options.turns))
    texts = (language.text(12) + ending for ending in with_report)
    async with GatewayBench(PEOPLE) as bench:
        bench.model.script = working
        (bench.home / ".env").write_text("HERMES_BUDGETS_HOME_DAILY_TOKENS=unlimited")
        await bench.start()
        for done in range(0, options.turns, step):
            people = (1 + (done + number) % PEOPLE for number in range(step))
            await in_parallel(bench, ((person, next(texts)) for person in people))
            print(f"After {done + step:6,} turns: {bench.megabytes():.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    modes = parser.add_subparsers(required=True)
    (mode := modes.add_parser("speed")).set_defaults(run=speed)
    mode.add_argument("--messages", type=int, default=1_000_000)
    (mode := modes.add_parser("memory")).set_defaults(run=memory)
    mode.add_argument("--turns", type=int, default=20_000)
    options = parser.parse_args()
    asyncio.run(options.run(options))


if __name__ == "__main__":
    main()
