"""An ordinary week of one family, with a scripted model. Nobody ever sends /new."""

import io
import zipfile

from tests.agent.safety.helpers import answering
from tests.bot import ALICE, BOB, OWNER
from tests.standins.model import Call, tool_results
from tests.waiting import until

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def serve_a_package(index):
    files = {
        "tiny.py": "ANSWER = 42\n",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(wheel := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    link = index.serve("/tiny-1-py3-none-any.whl", wheel.getvalue(), "application/zip")
    index.serve("/simple/tiny/", f'<a href="{link}">tiny</a>', "text/html")


class Week:
    """People answer each request as widely as it allows. `news` is also the search provider."""

    def __init__(self, bot, news, weather, index):
        self.bot, self.news, self.weather, self.index = bot, news, weather, index
        self.turns = 0
        self.group = {"chat": bot.chat.group(1), "mention": True}

    async def run(self):
        """Returns the requests for approval."""
        serve_a_package(self.index)
        async with answering(self.bot, "Always for this site", "Always", "Once") as asked:
            prompt = f"Sum up {self.news.url}/front"
            digest = Call(
                "cronjob", action="create", name="digest", schedule="every 1d", prompt=prompt
            )
            await self.say(OWNER, f"Every day: {prompt}", digest)
            for day in DAYS:
                await self.digest(day)
                await self.look_ups(day)
                await self.reminders(day)
                await self.group_chat(day)
                if day in ("Tuesday", "Saturday"):
                    await self.coding(day)
        return asked

    async def say(self, user, text, *calls, **where):
        self.turns += 1
        self.bot.model.answers(*calls, "Done.")
        await self.bot.ask(user, text, **where)
        results = tool_results(self.bot.model.requests[-1])
        assert not [each for each in results if "Error" in each or "[Exit" in each], results
        return results

    def search(self, topic):
        url = self.news.serve(f"/{topic}", f"All about it. More: {self.news.url}/{topic}/more")
        found = f'{{"results": [{{"title": "{topic}", "url": "{url}", "content": "About it"}}]}}'
        self.news.serve("/search", found, "application/json")
        return Call("web_search", query=topic), Call("web_extract", urls=[url])

    async def digest(self, day):
        self.turns += 1
        story, report = f"{self.news.url}/story/{day}", f"The news of {day}"
        front = self.news.serve("/front", f"Today: {story}")
        self.bot.model.answers(Call("web_extract", urls=[front]), f"{report}: {story}")
        await self.bot.ask(OWNER, "/cron run digest")
        await until(lambda: any(report in each.text for each in self.bot.chat.shown.values()))
        await self.say(OWNER, "Tell me more of that story", Call("web_extract", urls=[story]))

    async def look_ups(self, day):
        await self.say(ALICE, f"Find a recipe for {day}", *self.search(f"recipe-{day}"))
        more = f"{self.news.url}/recipe-{day}/more"
        await self.say(ALICE, "And the rest of it?", Call("web_extract", urls=[more]))
        forecast = Call("terminal", command=f"curl -s '{self.weather.url}/Oslo?day={day}'")
        await self.say(OWNER, f"What is the weather on {day}?", forecast)
        await self.say(ALICE, "Thanks! How long do eggs keep?")

    async def reminders(self, day):
        for user, text in ((OWNER, f"Stand up on {day}"), (ALICE, f"Buy bread on {day}")):
            call = Call("cronjob", action="create", schedule="in 3h", text=text)
            await self.say(user, f"Remind me in three hours: {text}", call)
        fact = Call("memory", action="add", content=f"Swims on {day}")
        await self.say(ALICE, f"Remember that I swim on {day}", fact)

    async def group_chat(self, day):
        await self.say(BOB, "What shall we cook?", **self.group)
        await self.say(ALICE, "What films are on?", *self.search(f"films-{day}"), **self.group)
        call = Call("cronjob", action="create", schedule="in 5h", text=f"Bins out on {day}")
        await self.say(BOB, "Remind us of the bins in five hours", call, **self.group)

    async def coding(self, day):
        write = Call("write_file", path=f"{day}/main.py", content="import tiny; print(tiny.ANSWER)")
        await self.say(OWNER, "Write a script that prints tiny's answer", write)
        index = f"{self.index.url}/simple"
        install = f"pip install -q --disable-pip-version-check -i {index} --target {day} tiny"
        await self.say(OWNER, f"Install it from {index}", Call("terminal", command=install))
        run = Call("terminal", command=f"python3 {day}/main.py")
        assert await self.say(OWNER, "Run it", run) == ["42"]
