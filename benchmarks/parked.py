"""The cost of many parked turns, and how they drain when the model is back.

Run it as `python -m benchmarks.parked`. docs/performance.md gives the method.
"""

import argparse
import asyncio
import math
import re
import sys
import time

from benchmarks.harness import GatewayBench, answer_to
from profiles.store.database import read_only
from tests.standins.model import RateLimit, Refuse
from tests.waiting import until

TIMEOUT = 600
WINDOW_SECONDS = 10


class Provider:
    """A model provider that is down until it is given a rate limit."""

    def __init__(self):
        self.limit = lambda: Refuse(503)
        self.refused, self.answered = 0, []

    def __call__(self, request):
        if refusal := self.limit():
            self.refused += 1
            return refusal
        self.answered.append(int(re.sub(r"\D", "", answer := answer_to(request))))
        return answer


async def count(bench, rows):
    await asyncio.sleep(0.5)
    async with read_only(bench.home / "gateway.db") as db:
        return await db.value(f"SELECT COUNT(*) FROM {rows}")


async def park_everyone(bench, turns):
    for person in range(2, turns + 2):
        await bench.telegram.say(person, f"question{person}q")

    async def all_notified():
        notified = await count(bench, "parked WHERE tell_at IS NULL") == turns
        return notified and not await count(bench, "outbox WHERE state <> 'delivered'")

    await until(all_notified, TIMEOUT)


async def command_seconds(bench):
    """A command that is not urgent needs a conversation's slot."""
    chat, began = bench.telegram.dm(1), time.monotonic()
    await bench.telegram.say(1, "/whoami")
    await until(lambda: any("role here" in text for text in bench.telegram.texts(chat)))
    return time.monotonic() - began


async def run(turns, rate, idle):
    async with GatewayBench(turns + 1) as bench:
        await bench.start()
        await bench.turn(1)
        bench.model.script = provider = Provider()
        await park_everyone(bench, turns)
        print(f"{turns:,} turns are parked. A command takes {await command_seconds(bench):.2f} s.")

        cpu, refused = bench.cpu_seconds(), provider.refused
        await asyncio.sleep(idle)
        share, probes = (bench.cpu_seconds() - cpu) / idle, provider.refused - refused
        print(f"In {idle} s they cost {share:.2%} of a core, and {probes} requests.")

        provider.limit, refused = RateLimit(rate, WINDOW_SECONDS), provider.refused
        await until(lambda: provider.answered, TIMEOUT)
        began = time.monotonic()
        await until(lambda: len(provider.answered) >= turns, TIMEOUT)
        seconds, windows = time.monotonic() - began, math.ceil(turns / rate)
        print(
            f"At {rate} requests in {WINDOW_SECONDS} s they drain in {seconds:.0f} s, and the "
            f"provider's last window opens after {(windows - 1) * WINDOW_SECONDS} s at best. "
            f"It refused {provider.refused - refused} requests."
        )
        late = [place - (number - 2) for place, number in enumerate(provider.answered)]
        print(f"No turn was answered more than {max(late)} places later than it came.")
        answers = (bench.telegram.answered_at[person] for person in range(2, turns + 2))
        await asyncio.wait_for(asyncio.gather(*answers), TIMEOUT)
        return len(provider.answered) == turns


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--rate", type=int, default=100, help=f"requests in {WINDOW_SECONDS} s")
    parser.add_argument("--idle", type=int, default=60, help="seconds for which to measure")
    options = parser.parse_args()
    if not asyncio.run(run(options.turns, options.rate, options.idle)):
        sys.exit("Some turn was answered twice.")


if __name__ == "__main__":
    main()
