"""What a crowd of parked turns costs, and how it drains when the model is back.

Run it as `python -m benchmarks.parked`. docs/performance.md gives the method.
"""

import argparse
import asyncio
import math
import re
import sys
import time

from benchmarks.stage import Stage, answer_to
from profiles.store.database import read_only
from tests.standins.model import RateLimit, Refuse
from tests.waiting import until

PATIENCE = 600
WINDOW_SECONDS = 10


class Provider:
    """Down until it is given a limit."""

    def __init__(self):
        self.limit = lambda: Refuse(503)
        self.refused, self.answered = 0, []

    def __call__(self, request):
        if refusal := self.limit():
            self.refused += 1
            return refusal
        self.answered.append(int(re.sub(r"\D", "", answer := answer_to(request))))
        return answer


async def count(stage, rows):
    await asyncio.sleep(0.5)
    async with read_only(stage.home / "gateway.db") as db:
        return await db.value(f"SELECT COUNT(*) FROM {rows}")


async def park_everyone(stage, turns):
    for person in range(2, turns + 2):
        await stage.telegram.say(person, f"question{person}q")

    async def all_told():
        told = await count(stage, "parked WHERE tell_at IS NULL") == turns
        return told and not await count(stage, "outbox WHERE state <> 'delivered'")

    await until(all_told, PATIENCE)


async def command_seconds(stage):
    """A command that is not urgent needs a conversation's slot."""
    chat, began = stage.telegram.dm(1), time.monotonic()
    await stage.telegram.say(1, "/whoami")
    await until(lambda: any("role here" in text for text in stage.telegram.texts(chat)))
    return time.monotonic() - began


async def run(turns, rate, idle):
    async with Stage(turns + 1) as stage:
        await stage.start()
        await stage.turn(1)
        stage.model.script = provider = Provider()
        await park_everyone(stage, turns)
        print(f"{turns:,} turns are parked. A command takes {await command_seconds(stage):.2f} s.")

        cpu, refused = stage.cpu_seconds(), provider.refused
        await asyncio.sleep(idle)
        share, probes = (stage.cpu_seconds() - cpu) / idle, provider.refused - refused
        print(f"In {idle} s they cost {share:.2%} of a core, and {probes} requests.")

        provider.limit, refused = RateLimit(rate, WINDOW_SECONDS), provider.refused
        await until(lambda: provider.answered, PATIENCE)
        began = time.monotonic()
        await until(lambda: len(provider.answered) >= turns, PATIENCE)
        seconds, windows = time.monotonic() - began, math.ceil(turns / rate)
        print(
            f"At {rate} requests in {WINDOW_SECONDS} s they drain in {seconds:.0f} s, and the "
            f"provider's last window opens after {(windows - 1) * WINDOW_SECONDS} s at best. "
            f"It refused {provider.refused - refused} requests."
        )
        late = [place - (number - 2) for place, number in enumerate(provider.answered)]
        print(f"No turn was answered more than {max(late)} places later than it came.")
        answers = (stage.telegram.answered_at[person] for person in range(2, turns + 2))
        await asyncio.wait_for(asyncio.gather(*answers), PATIENCE)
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
