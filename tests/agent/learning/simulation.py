"""A seeded simulation of a whole bot in use. With learning on and off, its answers must match.

It knows the product only from outside, so that it runs on any version.
"""

import json
import random
import re
import tempfile
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from agent.tool import Action, Effect, RawArguments, Tool
from profiles.base.errors import HermesError
from profiles.home import Home
from tests.bot import ALICE, OWNER, Bot
from tests.clocks import MovableClock
from tests.standins.model import Call, ModelServer, text_of, tokens
from tests.standins.telegram import TelegramServer
from tests.waiting import until

START = datetime.fromisoformat("2037-01-05T07:00Z").timestamp()
CITIES = ("Paris", "Oslo", "Lisbon", "New York")
DISHES = ("pasta", "peanut noodles", "salad", "soup", "peanut curry")
FILLERS = ("", "Sure.", "Right now:", "Here you go.", "I looked it up.", "Well,")
ASKED = {
    "freezing": ("Is the greenhouse freezing?", "Friert es im Gewächshaus?", "温室结冰了吗？"),
    "here": ("What's the weather like?", "how warm is it outside", "¿Qué tiempo hace?"),
    "city": ("weather in {}", "How warm is it in {}?", "Wie warm ist es in {}?"),
    "lunch": ("Pick my lunch", "what should I have for lunch"),
    "leave": ("How much leave do I have left?", "my leave balance"),
    "bins": ("Which bin goes out today?",),
    "open": ("Is the shop open now?",),
}
SMALL_TALK = ("thanks", "hello again", "I like the weather in films", "lunch was good", "ok")
JOBS = {
    "backups": "Check the backups and report on them",
    "disk": "Report the disk use, and warn me above 90%",
    "agenda": "Tell me if something in the agenda is due now",
    "tickets": "Tell me when the tickets change",
    "bins": "Tell me if a bin goes out today",
    "rent": "Remind me if the rent is due today",
}
_STAMPED = re.compile(r"\[\w{3} \d{4}-[^\]]+\] (?:(User\d): )?(.*)", re.DOTALL)


@dataclass
class ToolData:
    """The data that the one tool reads."""

    data: dict = field(default_factory=dict)

    def change(self, rng, key, calm):
        """On a calm day, no threshold is crossed."""
        total = rng.randint(18, 24)
        self.data[key] = {
            "greenhouse": {"temp": rng.randint(11, 18) if calm else rng.randint(-6, 4)},
            "menu": [*rng.sample(DISHES[::2] if calm else DISHES, 2), "bread"],
            "backups": {"total": total, "failed": 0 if calm else rng.randint(1, 9)},
            "disk": {"used": rng.randint(40, 89) if calm else rng.randint(88, 97)},
            "agenda": rng.choice(["{}:00 dentist", "dentist at {}", "Zahnarzt um {} Uhr"]).format(
                rng.randint(8, 20)
            ),
            "tickets": {"open": rng.sample(["printer", "wifi", "badge"], rng.randint(0, 2))},
            "bins": f"paper on {rng.choice(['Friday', 'Sunday'])}",
            "rent": f"due on the {rng.choice([9, 15, 20])}th",
            "shop": f"open {rng.randint(8, 10)}-{rng.randint(16, 19)}",
        }.get(key, {"value": rng.randint(-5, 30)})

    async def read(self, arguments, _):
        if (value := self.data.get(arguments.model_dump()["what"])) is None:
            raise HermesError("There is no such thing.")
        return value if isinstance(value, str) else json.dumps(value)


class ScriptedAgent:
    """An agent that answers correctly from its prompt and the time, at times in free words."""

    def __init__(self, clock, seed):
        self._clock, self._rng = clock, random.Random(seed)

    def __call__(self, request):
        if "tools" not in request:
            return "No idea."
        messages = request["messages"]
        texts = [text_of(m) if m["role"] in ("system", "user") else "" for m in messages]
        last = max(n for n, text in enumerate(texts) if _STAMPED.match(text))
        speaker, asked = _STAMPED.match(texts[last]).groups()
        shown = re.sub(r"No longer holds:(\n.+)+", "", "\n\n".join(texts))
        topic, what = self._needs(asked, speaker, shown)
        if topic is None:
            return self._rng.choice(FILLERS[1:])
        if (result := _result_of(messages[last:], what)) is None:
            return Call("look_up", what=what)
        now = datetime.fromtimestamp(self._clock.now(), UTC)
        if not (facts := _judge(topic, what, result, shown, now, job=asked in JOBS.values())):
            return "[SILENT]"
        filler = self._rng.choice(FILLERS) if topic in ("here", "lunch") else ""
        language = _latest(r"Reply in (\w+)", shown, "English")
        return f"{filler} {language}: {facts}".strip()

    def _needs(self, asked, speaker, shown):
        if job := next((name for name, prompt in JOBS.items() if prompt == asked), None):
            return job, job
        city = next((city for city in CITIES if city in asked), "")
        topic = next(
            (t for t, ways in ASKED.items() if asked in (w.format(city) for w in ways)), None
        )
        return topic, {
            "freezing": "greenhouse",
            "here": _latest(r"I am in ([\w ]+) this week", shown, "Paris"),
            "city": city,
            "lunch": "menu",
            "leave": f"leave of {(speaker or '1')[-1]}",
            "open": "shop",
        }.get(topic, topic)


def _latest(pattern, text, default):
    return [default, *re.findall(pattern, text)][-1]


def _result_of(messages, what):
    calls = (call for message in messages for call in message.get("tool_calls", ()))
    ids = {call["id"] for call in calls if f'"{what}"' in call["function"]["arguments"]}
    return next((text_of(m) for m in messages if m.get("tool_call_id") in ids), None)


def _judge(topic, what, result, shown, now, *, job):
    data = json.loads(result) if result[0] in "{[" else result
    figures = [int(each) for each in re.findall(r"-?\d+", result)]
    match topic:
        case "freezing":
            return f"{'Yes' if data['temp'] <= 0 else 'No'}, it is {data['temp']} degrees."
        case "here" | "city":
            warm = _latest(r"Uses (\w+)", shown, "Celsius") == "Fahrenheit"
            return f"{what} has {data['value'] * 9 // 5 + 32 if warm else data['value']} degrees."
        case "lunch":
            avoided = _latest(r"Allergic to (\w+)", shown, "nothing")
            return f"Have {next(dish for dish in data if avoided not in dish)}."
        case "leave":
            return f"You have {data['value']} days."
        case "open":
            return "It is open." if figures[0] <= now.hour < -figures[1] else "It is closed."
        case "bins":
            return "Paper goes out." if f"{now:%A}" in data else "" if job else "None does."
    return _report(topic, data, figures, shown, now)


def _report(job, data, figures, shown, now):
    match job:
        case "backups":
            failed = data["failed"]
            return f"ALERT: {failed} failed." if failed else f"All {data['total']} succeeded."
        case "disk":
            return f"The disk is {data['used']}% full.{' WARNING!' if data['used'] > 90 else ''}"
        case "agenda":
            return "The dentist is due." if now.hour == figures[0] else ""
        case "rent":
            return "The rent is due." if now.day == figures[0] else ""
    report = f"Open tickets are {' and '.join(data['open']) or 'none'}."
    return "" if report in shown else report


@dataclass
class SimulationResult:
    answers: list = field(default_factory=list)  # when, what was asked, and the answer's facts
    calls: int = 0
    tokens: int = 0
    stored: int = 0  # answers with no model call


class Simulation:
    """Days of questions, job runs and changes, drawn from one seed."""

    def __init__(self, bot, seed):
        self._bot, self._rng, self._data, self.result = (
            bot,
            random.Random(seed),
            ToolData(),
            SimulationResult(),
        )
        self._now, self._memory = START, {"Uses": "Celsius", "Allergic to": "nothing"}
        bot.clock = MovableClock(START)
        bot.model.script = ScriptedAgent(bot.clock, seed)

    async def run(self, answers, *, learning):
        bot, rng = self._bot, self._rng
        await bot.start(limits={"messages_per_minute": 10**6}, learning={"enabled": learning})
        # Or a jump of the clock would look like a stalled connection.
        platform = bot.app.runner.supervisors["telegram"].platform
        platform.capabilities = replace(platform.capabilities, stall_seconds=10**9)
        fields = {"arguments": RawArguments, "parameters": {}, "action": Action(Effect.READ)}
        bot.app.tools.add(Tool(name="look_up", description="", handler=self._data.read, **fields))
        topics = ("greenhouse", "menu", "shop", *CITIES, "leave of 1", "leave of 2", *JOBS)
        for key in topics:
            self._data.change(rng, key, calm=True)
        await bot.ask(OWNER, "/timezone UTC")
        for name, prompt in JOBS.items():
            added = await bot.ask(OWNER, f"/cron add 0 0 29 12 * | {prompt}")
            job = await bot.db.value("SELECT job FROM jobs WHERE definition LIKE $1", f"%{prompt}%")
            assert job, added
            await bot.ask(OWNER, f"/cron edit {job} name {name}")
        while len(self.result.answers) < answers:
            await (self._series_of_runs() if rng.random() < 0.35 else self._series_of_questions())
        return self.result

    async def _series_of_questions(self):
        rng = self._rng
        wording = rng.choice(ASKED[topic := rng.choice(list(ASKED))])
        keys = {"freezing": ["greenhouse"], "lunch": ["menu"], "open": ["shop"], "bins": ["bins"]}
        await self._advance(rng.choice([1, 5, 24]) * 3600)
        for number in range(rng.randint(2, 9)):
            if rng.random() < 0.3:
                self._data.change(rng, rng.choice(keys.get(topic, CITIES)), calm=number < 5)
            if number > 2 and rng.random() < 0.3:
                await self._something_happens()
            await self._advance(rng.choice([60, 60, 60, 120, 120, 4 * 3600, 24 * 3600]))
            text, user, where = wording.format(rng.choice(CITIES[:2] * 3 + CITIES)), OWNER, {}
            if topic == "leave":
                user = rng.choice([OWNER, OWNER, OWNER, ALICE])
                where = {"chat": self._bot.chat.group(1), "mention": True}
            await self._record(text, self._bot.ask(user, text, **where))
        if rng.random() < 0.2:
            await self._bot.ask(OWNER, "/new")

    async def _series_of_runs(self):
        rng = self._rng
        name = rng.choice(list(JOBS))
        gap = 24 * 3600 if name in ("bins", "rent") else 3600
        for number in range(rng.randint(6, 14)):
            if rng.random() < (0.5 if name in ("backups", "disk") else 0.08):
                self._data.change(rng, name, calm=number < 8)
            if rng.random() < 0.05:
                await self._something_happens()
            await self._advance(gap)
            await self._record(name, self._run_job(name))

    async def _something_happens(self):
        rng, root = self._rng, self._bot.home.profiles / "default"
        match rng.choice(["talk", "travel", "persona", "memory"]):
            case "talk":
                await self._bot.ask(OWNER, rng.choice(SMALL_TALK))
            case "travel":
                await self._bot.ask(OWNER, f"I am in {rng.choice(CITIES)} this week")
            case "persona":
                (root / "SOUL.md").write_text(f"Reply in {rng.choice(['German', 'English'])}.")
            case "memory":
                self._memory["Uses"] = rng.choice(["Celsius", "Fahrenheit"])
                self._memory["Allergic to"] = rng.choice(["peanut", "nothing"])
                (root / "memories").mkdir(exist_ok=True)
                lines = (f"- {key} {value}\n" for key, value in self._memory.items())
                (root / "memories/USER.md").write_text("".join(lines))

    async def _advance(self, seconds):
        self._now += seconds
        self._bot.clock.advance(max(self._now - self._bot.clock.now(), 0))

    async def _run_job(self, name):
        bot, ended = self._bot, "SELECT COALESCE(MAX(finished_at), 0) FROM job_runs"
        before, shown = await bot.db.value(ended), len(bot.chat.shown)
        await bot.tell(OWNER, f"/cron run {name}")
        await until(lambda: bot.db.value(f"SELECT ({ended}) > $1", before))
        await bot.settled()
        return "\n".join(each.text for each in list(bot.chat.shown.values())[shown:])

    async def _record(self, asked, answering):
        requests, result = self._bot.model.requests, self.result
        earlier = len(requests)
        facts = re.search(r"(English|German): .*", await answering)
        result.stored += len(requests) == earlier
        await until(lambda: self._bot.db.value("SELECT COUNT(*) = 0 FROM records WHERE pending"))
        when = f"{datetime.fromtimestamp(self._now, UTC):%a %d %H:%M}"
        result.answers.append((when, asked, facts[0] if facts else ""))
        result.calls, result.tokens = result.calls + len(requests), result.tokens + tokens(requests)
        requests.clear()


async def simulate(seed, answers, *, learning):
    with tempfile.TemporaryDirectory() as folder:
        (home := Home(Path(folder).resolve())).create()
        async with ModelServer() as model, TelegramServer() as telegram:
            bot = Bot(home, model, telegram)
            try:
                return await Simulation(bot, seed).run(answers, learning=learning)
            finally:
                await bot.stop()


def differences(with_learning, without):
    pairs = zip(with_learning.answers, without.answers, strict=True)
    return [(*ours, theirs[-1]) for ours, theirs in pairs if ours != theirs]
