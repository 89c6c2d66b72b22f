"""Ninety days of jobs and chat on a movable clock, with learning and without.

The workload is synthetic and the model is scripted; all between them is the product. Run it from
the repository's root as `python -m benchmarks.replay`. It rewrites docs/images/replay.svg.
"""

import argparse
import asyncio
import json
import logging
import random
import re
import tempfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from agent.tool import Arguments, Effect
from profiles.home import Home
from profiles.store.outbox import DAY
from tests.agent.learning.school import School, weather
from tests.bot import Bot
from tests.clocks import MovableClock
from tests.standins.model import Call, ModelServer, tokens
from tests.standins.telegram import TelegramServer

START = datetime.fromisoformat("2037-01-05T00:30Z").timestamp()
JOBS = {"0 6 * * *": "Report the weather in Oslo", "0 */6 * * *": "Tell me if the tickets change"}
CITIES = {"Paris": 5, "Oslo": 3, "New York": 2, "Rome": 1}  # with how often each is asked about
PHRASINGS = {
    "weather in {}": 14,
    "what's the weather like in {}?": 3,
    "how is the weather over in {} at the moment?": 1,
    "weather in {}, and should I take a coat?": 2,
}
PLOT = Path(__file__).parents[1] / "docs" / "images" / "replay.svg"


@dataclass
class Day:
    requests: int = 0
    calls: int = 0
    tokens: int = 0
    wrong: int = 0


class Life:
    """One person's days. The same seed gives the same requests and the same data."""

    def __init__(self, school: School) -> None:
        self.school, self.bot, self.random = school, school.bot, random.Random(1)
        self.tickets, self.reported = [101, 102], list[int]()
        school.agent = self._agent
        school.side = {"draft": self._draft, "judge": self._judge, "paraphrase": self._paraphrase}
        school.add("tickets", Arguments, self._tickets, Effect.READ)

    async def begin(self) -> None:
        for schedule, prompt in JOBS.items():
            await self.school.ask(f"schedule: {json.dumps([schedule, prompt])}")
        self.bot.model.requests.clear()

    async def live(self, number: int, *, reshaped: bool) -> Day:
        school, day = self.school, Day()
        school.degrees = {city: self.random.randint(-9, 35) for city in CITIES}
        if reshaped:
            school.report = lambda city: json.dumps({"now": {"celsius": school.degrees[city]}})
        for quarter in range(1, 5):
            if self.random.random() < 0.25:
                self.tickets = [*self.tickets[-3:], self.tickets[-1] + 1]
            news = self.tickets != self.reported
            said = await self._run_jobs(
                START + (number + quarter / 4) * DAY - 1800, 1 + (quarter == 1)
            )
            day.requests += 1 + (quarter == 1)
            day.wrong += news and self._summary(self.tickets) not in said
            day.wrong += quarter == 1 and f"{school.degrees['Oslo']} degrees in Oslo" not in said
            self.reported = self.tickets
        await school.ask("/new")
        for _ in range(3):
            (city,) = self.random.choices(list(CITIES), list(CITIES.values()))
            (phrasing,) = self.random.choices(list(PHRASINGS), list(PHRASINGS.values()))
            reply = await school.ask(phrasing.format(city))
            right = f"It is {school.degrees[city]} degrees in {city}" in reply
            day.wrong += not right or ("coat" in phrasing) != ("coat" in reply)
        for _ in range(2):
            await school.ask(f"a question that never comes again, number {self.random.random()}")
        requests = self.bot.model.requests
        day.requests, day.calls, day.tokens = day.requests + 5, len(requests), tokens(requests)
        requests.clear()
        self.bot.chat.shown.clear()
        return day

    async def _run_jobs(self, at: float, count: int) -> str:
        bot, ended = (
            self.bot,
            "SELECT COUNT(*) FROM job_runs WHERE state <> 'open' AND due_at >= $1",
        )
        shown = set(bot.chat.shown)
        bot.clock.advance(at - bot.clock.now())
        await bot.hurry(lambda: bot.db.value(f"SELECT ({ended}) >= $2", at, count))
        await self.school.settled()
        return "\n".join(each.text for key, each in bot.chat.shown.items() if key not in shown)

    async def _tickets(self, *_: object) -> str:
        return json.dumps({"tickets": self.tickets, "generated": int(self.bot.clock.now())})

    def _summary(self, tickets: list[int]) -> str:
        return f"Open tickets: {', '.join(map(str, tickets))}"

    def _agent(self, request: str, results: list[str]) -> object:
        if request.startswith("schedule: "):
            schedule, prompt = json.loads(request.removeprefix("schedule: "))
            call = Call(
                "cronjob", action="create", schedule=schedule, prompt=prompt, timezone="UTC"
            )
            return "Scheduled." if results else call
        if "tickets" in request:
            return self._judge(results[-1]) if results else Call("tickets")
        reply = weather(request, results)
        if "coat" in request and results:
            return f"{reply} {'Take a' if '-' in reply else 'You need no'} coat."
        return reply

    def _judge(self, text: str) -> str:
        if found := re.search(r'"tickets": (\[.*?\])', text):
            tickets = json.loads(found[1])
            return "[SILENT]" if tickets == self.reported else self._summary(tickets)
        request = text.rpartition("\n")[2]
        return str(self._agent(request, [text]))

    def _draft(self, _: str) -> str:
        return json.dumps({"judge": "Answer in one line."})

    def _paraphrase(self, text: str) -> str:
        question = json.loads(text)
        message, wanted = question["message"], "coat" in question["message"]
        city = next(city for city in CITIES if city in message)
        fitting = (p for p in question["procedures"] if ("coat" in p["asked as"]) == wanted)
        name = next((procedure["name"] for procedure in fitting), None)
        return json.dumps({"procedure": name, "slots": {"value": city}, "leftover": ""})


async def replay(days: int, *, learning: bool) -> list[Day]:
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder) / "home")
        home.create()
        async with ModelServer() as model, TelegramServer() as telegram:
            bot = Bot(home, model, telegram)
            bot.clock = MovableClock(START)
            try:
                life = Life(await School(bot).start(learning={"enabled": learning}))
                await life.begin()
                lived = [await life.live(n, reshaped=n >= days // 2) for n in range(days)]
                for row in await life.school.procedures():
                    print(*(row[key] for key in ("name", "version", "state", "answers", "checked")))
                return lived
            finally:
                await bot.stop()


def plot(learning: list[Day], without: list[Day]) -> str:
    left, top, width, height, most = 50, 50, 640, 220, 2.5

    def x(day: float) -> float:
        return left + width * (day - 1) / (len(learning) - 1)

    def y(calls: float) -> float:
        return top + height * (1 - calls / most)

    def text(at_x: float, at_y: float, words: object, anchor: str = "start") -> str:
        return f'<text x="{at_x:.0f}" y="{at_y:.0f}" text-anchor="{anchor}">{words}</text>'

    def line(points: list[tuple[float, float]], style: str) -> str:
        joined = " ".join(f"{a:.1f},{b:.1f}" for a, b in points)
        return f'<polyline points="{joined}" fill="none" {style}/>'

    title, change = (
        "Model calls a request, by day (synthetic workload, scripted model)",
        len(learning) // 2 + 1,
    )
    parts = [f"<title>{title}</title>", '<rect width="100%" height="100%" fill="#fff"/>']
    parts.append(f'<g font-size="15" font-weight="600">{text(left, 26, title)}</g>')
    for calls in (0, 0.5, 1, 1.5, 2, 2.5):
        parts.append(line([(left, y(calls)), (left + width, y(calls))], 'stroke="#e6e6e6"'))
        parts.append(text(left - 8, y(calls) + 4, calls, "end"))
    for day in (1, *range(15, len(learning) + 1, 15)):
        parts.append(text(x(day), y(0) + 20, f"day {day}", "middle"))
    parts.append(
        line([(x(change), y(most)), (x(change), y(0))], 'stroke="#888" stroke-dasharray="4"')
    )
    parts.append(text(x(change) + 6, y(most) + 16, "a tool's output changes shape"))
    for days, colour, name in (
        (without, "#777", "learning off"),
        (learning, "#1a66c2", "learning on"),
    ):
        points = [(x(number), y(day.calls / day.requests)) for number, day in enumerate(days, 1)]
        parts.append(line(points, f'stroke="{colour}" stroke-width="2" stroke-linejoin="round"'))
        parts.append(text(points[-1][0] + 8, points[-1][1] + 4, name))
    frame = 'viewBox="0 0 790 310" font-family="sans-serif" font-size="12" fill="#333"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def report(name: str, days: list[Day]) -> None:
    requests = sum(day.requests for day in days)
    print(
        f"{name}: {requests} requests, {sum(day.wrong for day in days)} answered wrongly; "
        f"each took {sum(day.calls for day in days) / requests:.2f} calls "
        f"and {sum(day.tokens for day in days) / requests:,.0f} tokens"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--plot", type=Path, default=PLOT)
    arguments = parser.parse_args()
    logging.getLogger("gateway.link").setLevel(logging.ERROR)  # a jump of the clock is a silence
    learning, without = (asyncio.run(replay(arguments.days, learning=on)) for on in (True, False))
    report("learning off", without)
    report("learning on", learning)
    report("learning on, last 30 days", learning[-30:])
    arguments.plot.write_text(plot(learning, without))


if __name__ == "__main__":
    main()
