"""A bot with a tool whose data can change, and a model that uses it as an agent would."""

import json
import re
from dataclasses import replace

from agent.learning.procedure.findings import findings_of
from agent.learning.service import list_procedures
from agent.records import MARK, REPORT_MARK
from agent.tool import Action, Arguments, Effect, Output, Tool
from profiles.base.errors import HermesError
from tests.bot import OWNER
from tests.standins.model import Call, text_of, tool_results
from tests.waiting import until

CITIES = ("Paris", "Oslo", "New York")


class Place(Arguments):
    city: str


class Note(Arguments):
    text: str


def weather(request, results):
    city = next((city for city in (*CITIES, "Rome") if city.lower() in request.lower()), None)
    if city is None:
        return "Hello."
    if not results or ('"city"' in results[-1] and city not in results[-1]):
        return Call("weather", city=city)
    degrees = re.search(r'"(temp|celsius)": (-?\d+)', results[-1])
    return f"It is {degrees[2]} degrees in {city}." if degrees else "The service is broken."


def reading(call, answer):
    """An agent that makes one call, and answers from its result."""
    return lambda _, results: answer(results[-1]) if results else call


class LearningBot:
    """A bot to teach procedures to.

    `agent(request, results)` scripts the agent, and `prompt` is all else that it was shown.
    """

    def __init__(self, bot):
        self.bot, self.agent, self.prompt, self.calls = bot, weather, "", 0
        self.degrees = {"Paris": 21, "Oslo": -4, "New York": 12, "Rome": 30}
        self.report = lambda city: json.dumps({"city": city, "temp": self.degrees[city]})
        self.untrusted, self.fetched, self.noted = False, [], []
        bot.model.script = self._script

    async def start(self, **sections):
        await self.bot.start(limits={"messages_per_minute": 100_000}, **sections)
        # Or a jump of the clock would look like a stalled connection.
        platform = self.bot.app.runner.supervisors["telegram"].platform
        platform.capabilities = replace(platform.capabilities, stall_seconds=10**9)
        self.add("weather", Place, self._weather, Effect.READ)
        self.add("note", Note, self._note, Effect.WRITE)
        return self

    def add(self, name, arguments, handler, effect):
        self.bot.app.tools.remove(name)
        fields = {"arguments": arguments, "handler": handler, "action": Action(effect)}
        self.bot.app.tools.add(Tool(name=name, description=name, rare=True, **fields))

    async def _weather(self, arguments, _):
        self.fetched.append(arguments.city)
        if isinstance(report := self.report(arguments.city), HermesError):
            raise report
        return Output(report, untrusted=self.untrusted)

    async def _note(self, arguments, _):
        self.noted.append(arguments.text)
        return "Saved."

    def _script(self, request):
        self.calls += 1
        self.prompt = "\n".join(text_of(m) for m in request["messages"] if m["role"] != "tool")
        from_user = [text_of(m) for m in request["messages"] if m["role"] == "user"]
        latest = next(text for text in reversed(from_user) if re.match(r"\[\w{3} \d{4}-", text))
        return self.agent(latest.partition("] ")[2], tool_results(request))

    async def settled(self):
        await self.bot.settled()
        await until(lambda: self.bot.db.value("SELECT COUNT(*) = 0 FROM records WHERE pending"))
        await self.bot.settled()  # the worker may have asked for an approval

    async def ask(self, text, user=OWNER, **how):
        """The reply. `calls` is then the number of model calls that it took."""
        self.calls = 0
        reply = await self.bot.ask(user, text, **how)
        await self.settled()
        return reply

    async def cost(self, text, user=OWNER, **how):
        reply = await self.ask(text, user, **how)
        assert (MARK.strip() in reply) == (not self.calls)
        return self.calls

    async def teach(self, phrase="weather in {}", times=2, values=CITIES, user=OWNER, **how):
        """The cost of each request."""
        asked = (phrase.format(values[number % len(values)]) for number in range(times))
        return [await self.cost(text, user, **how) for text in asked]

    async def schedule(self, prompt):
        await self.ask("/timezone UTC")
        await self.ask(f"/cron add 0 0 29 12 * | {prompt}")
        self.job = await self.bot.db.value("SELECT job FROM jobs")

    async def run_job(self, after=60):
        """What the run delivered, if anything."""
        bot, count = self.bot, "SELECT COUNT(*) FROM job_runs WHERE state <> 'open'"
        before, self.calls = await bot.db.value(count), 0
        bot.clock.advance(after)
        await bot.tell(OWNER, f"/cron run {self.job}")
        await until(lambda: bot.db.value(f"SELECT ({count}) > $1", before))
        await self.settled()
        last = await bot.db.value("SELECT output FROM records ORDER BY id DESC LIMIT 1")
        if last != "[SILENT]":
            marked = last if self.calls else last + REPORT_MARK
            assert marked in [each.text for each in bot.chat.shown.values()][-2:]
        return last.removeprefix("[SILENT]")

    async def job_costs(self, times, after=60):
        costs = []
        for _ in range(times):
            await self.run_job(after)
            costs.append(self.calls)
        return costs

    def file(self, name, text):
        (path := self.bot.home.profiles / "default" / name).parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text(text)

    async def thumb(self, thumb, user=OWNER):
        before = await self.bot.db.value("SELECT COALESCE(SUM(thumb), 0) FROM reactions")
        await self.bot.chat.react(user, list(self.bot.chat.shown.values())[-1], thumb)
        changed = "SELECT COALESCE(SUM(thumb), 0) <> $1 FROM reactions"
        await until(lambda: self.bot.db.value(changed, before))
        await self.settled()

    async def procedures(self, profile="default"):
        return await list_procedures(self.bot.db, profile)

    async def states(self, profile="default"):
        return [row["state"] for row in await self.procedures(profile)]

    async def findings(self):
        found = await findings_of(self.bot.db, "default")
        return "\n".join(f"{row['kind']}: {row['subject']}: {row['text']}" for row in found)
