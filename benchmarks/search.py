"""The speed of search in a large home, and what its index adds to a turn.

Run it as `python -m benchmarks.search [--messages N]`. docs/performance.md gives the method.
"""

import argparse
import asyncio
import itertools
import json
import random
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from agent.history.search import Search
from agent.history.store import History
from agent.messages import AssistantMessage, Message, UserMessage, dump_message
from profiles.home import Home
from profiles.profile import Profile
from profiles.store.database import Database
from profiles.store.schema import open_database

PROFILES = 1000
VOCABULARY = 50_000
BATCH = 5000
REPEATS = 40


class Language:
    """Made-up English and Chinese words, whose frequencies follow Zipf's law."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        han = [chr(0x4E00 + number) for number in range(3000)]
        self.latin = [self._word("abcdefghijklmnopqrstuvwxyz", 6) for _ in range(VOCABULARY)]
        self.chinese = [self._word(han, 2) for _ in range(VOCABULARY)]
        self._weights = list(itertools.accumulate(1 / (rank + 1) for rank in range(VOCABULARY)))

    def _word(self, letters: Sequence[str], length: int) -> str:
        return "".join(self.random.choices(letters, k=length))

    def text(self, words: int, *, chinese: bool = False) -> str:
        vocabulary, space = (self.chinese, "") if chinese else (self.latin, " ")
        return space.join(self.random.choices(vocabulary, cum_weights=self._weights, k=words))

    def message(self, number: int) -> Message:
        text = self.text(self.random.randint(4, 20), chinese=self.random.random() < 0.05)
        return AssistantMessage(text) if number % 2 else UserMessage(text, at=number)

    def queries(self) -> dict[str, Callable[[], str]]:
        pick = self.random.choice
        return {
            "common word": lambda: pick(self.latin[:5]),
            "rare word": lambda: pick(self.latin[5000:20_000]),
            "absent word": lambda: self._word("qxz", 9),
            "common and rare": lambda: f"{self.latin[0]} {pick(self.latin[5000:20_000])}",
            "five common words": lambda: " ".join(self.random.sample(self.latin[:20], 5)),
            "twelve-word question": lambda: self.text(12),
            "one Chinese character": lambda: pick(self.chinese[:100])[0],
            "two Chinese characters": lambda: pick(self.chinese[:100]),
        }


async def fill(db: Database, language: Language, count: int, profiles: Sequence[str]) -> None:
    """The first profile gets half of the messages, and all the others share the rest."""
    begin = """INSERT INTO sessions (profile, address, started_at, updated_at)
               VALUES ($1, '', 0, 0) RETURNING id"""
    async with db.transaction() as tx:
        first, *others = [(name, await tx.value(begin, name)) for name in profiles]
    draw = language.random
    for start in range(0, count, BATCH):
        rows = [
            (*draw.choice((first, draw.choice(others))), dump_message(language.message(n)), n)
            for n in range(start, min(start + BATCH, count))
        ]
        await db.execute(
            """INSERT INTO messages (profile, session, run, body, at)
               SELECT value ->> 0, value ->> 1, '', value ->> 2, value ->> 3 FROM json_each($1)""",
            json.dumps(rows),
        )


async def measure(label: str, works: Sequence[Callable[[], Awaitable[object]]]) -> None:
    wall, cpu = [], []
    for work in works:
        began, spent = time.perf_counter(), time.process_time()
        await work()
        wall.append(1000 * (time.perf_counter() - began))
        cpu.append(1000 * (time.process_time() - spent))
    figures = (statistics.median(wall), max(wall), statistics.median(cpu), max(cpu))
    print(f"{label:42}", *(f"{figure:11.2f}" for figure in figures), flush=True)


async def store_turn(db: Database, profile: Profile, messages: Sequence[Message]) -> None:
    async with db.transaction() as tx:
        await History(db, profile).append(tx, 1, "", messages, 0)


async def run(home: Home, count: int, seed: int) -> None:
    language, large = Language(seed), Profile("p1", home)
    async with open_database(home) as db:
        await fill(db, language, count, [f"p{number + 1}" for number in range(PROFILES)])
        index = await db.value("SELECT SUM(LENGTH(block)) FROM search_index_data")
        size = home.database.stat().st_size
        print(f"{count:,} messages: {size / 1e6:.0f} MB, of which the index is {index / 1e6:.0f}")
        headings = ("wall median", "wall worst", "CPU median", "CPU worst")
        print(f"{'ms':42}", *(f"{heading:>11}" for heading in headings))
        small = [Profile(f"p{number + 2}", home) for number in range(REPEATS)]
        for share, profiles in (("small profiles", small), ("large profile", [large] * REPEATS)):
            for kind, query in language.queries().items():
                searches = [partial(Search(db, p).find, query(), 8) for p in profiles]
                await measure(f"{share}, {kind}", searches)
        turns: list[list[Message]] = [
            [UserMessage(language.text(15), at=0), AssistantMessage(language.text(100))]
            for _ in range(200)
        ]
        writes = [partial(store_turn, db, large, turn) for turn in turns]
        await measure("storing a turn", writes)
        await db.execute("DROP TRIGGER search_insert")
        await measure("storing a turn without the index", writes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run(Home(Path(folder) / "home"), options.messages, options.seed))


if __name__ == "__main__":
    main()
