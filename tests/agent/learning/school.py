"""A bot with a tool whose data can change, and a model that uses it as an agent would."""

import json
import re

from agent.learning.desk import findings_of, procedures
from agent.records import MARK
from agent.tool import Action, Arguments, Effect, Output, Tool
from profiles.errors import HermesError
from tests.bot import OWNER
from tests.standins.model import Call, last_text, text_of, tool_results
from tests.waiting import until

CITIES = ("Paris", "Oslo", "New York")
SIDE_TASKS = {"Draft how": "draft", "Write the reply": "judge", "Decide whether": "paraphrase"}


class Place(Arguments):
    city: str


class Note(Arguments):
    text: str


def weather(request, results):
    city = next((city for city in (*CITIES, "Rome") if city.lower() in request.lower()), None)
    if city is None:
        return "Hello."
    if not results:
        return Call("weather", city=city)
    degrees = re.search(r'"(temp|celsius)": (-?\d+)', results[-1])
    return f"It is {degrees[2]} degrees in {city}." if degrees else "The service is broken."


class School:
    """`agent(request, results)` scripts the agent, and `side[task](text)` the small calls."""

    def __init__(self, bot):
        self.bot, self.agent, self.side = bot, weather, {}
        self.degrees = {"Paris": 21, "Oslo": -4, "New York": 12, "Rome": 30}
        self.report = lambda city: json.dumps({"city": city, "temp": self.degrees[city]})
        self.untrusted, self.fetched, self.noted, self.asked = False, [], [], []
        bot.model.script = self._script

    async def start(self, **sections):
        await self.bot.start(limits={"messages_per_minute": 100_000}, **sections)
        self.add("weather", Place, self._weather, Effect.READ)
        self.add("note", Note, self._note, Effect.WRITE)
        return self

    def add(self, name, arguments, handler, effect):
        self.bot.core.tools.remove(name)
        fields = {"arguments": arguments, "handler": handler, "action": Action(effect)}
        self.bot.core.tools.add(Tool(name=name, description=name, rare=True, **fields))

    async def _weather(self, arguments, _):
        self.fetched.append(arguments.city)
        if isinstance(report := self.report(arguments.city), HermesError):
            raise report
        return Output(report, untrusted=self.untrusted)

    async def _note(self, arguments, _):
        self.noted.append(arguments.text)
        return "Saved."

    def _script(self, request):
        system = text_of(request["messages"][0])
        for words, task in SIDE_TASKS.items():
            if "tools" not in request and words in system[:200]:
                self.asked.append(task)
                return self.side.get(task, lambda _: "No idea.")(last_text(request))
        self.asked.append("agent")
        said = [text_of(m) for m in request["messages"] if m["role"] == "user"]
        latest = next(text for text in reversed(said) if re.match(r"\[\w{3} \d{4}-", text))
        return self.agent(latest.partition("] ")[2], tool_results(request))

    async def settled(self):
        await self.bot.settled()
        await until(
            lambda: self.bot.db.value(
                """SELECT NOT EXISTS (SELECT 1 FROM records WHERE pending)
                   AND NOT EXISTS (SELECT 1 FROM procedures WHERE state = 'recalled')"""
            )
        )
        await self.bot.settled()  # the worker may have asked for an approval

    async def ask(self, text, user=OWNER, **how):
        """The reply. `asked` is then who the model was asked to be, the worker's calls included."""
        self.asked.clear()
        reply = await self.bot.ask(user, text, **how)
        await self.settled()
        return reply

    async def is_free(self, text, user=OWNER, **how):
        reply = await self.ask(text, user, **how)
        assert (MARK.strip() in reply) == ("agent" not in self.asked)
        return not self.asked

    async def teach(self, phrase="weather in {}", times=6, values=CITIES, user=OWNER, **how):
        for number in range(times):
            await self.ask(phrase.format(values[number % len(values)]), user, **how)

    async def thumb(self, thumb, user=OWNER):
        before = await self.bot.db.value("SELECT COALESCE(SUM(thumb), 0) FROM reactions")
        await self.bot.chat.react(user, list(self.bot.chat.shown.values())[-1], thumb)
        changed = "SELECT COALESCE(SUM(thumb), 0) <> $1 FROM reactions"
        await until(lambda: self.bot.db.value(changed, before))
        await self.settled()

    async def procedures(self, profile="default"):
        return await procedures(self.bot.db, profile)

    async def states(self, profile="default"):
        return [row["state"] for row in await self.procedures(profile)]

    async def findings(self):
        found = await findings_of(self.bot.db, "default")
        return "\n".join(f"{row['kind']}: {row['subject']}: {row['text']}" for row in found)
