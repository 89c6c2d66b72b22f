"""An agent session without a chat, and helpers that tell a summariser's requests from a turn's."""

import itertools
import json

from agent.agent import Agent
from agent.context.prompt import PromptLayer
from agent.context.window import ContextBuilder
from agent.history.store import History
from agent.messages import UserMessage
from agent.meter import ModelMeter
from agent.tool import Action, Arguments, Effect, Output, Tool
from agent.turn import IterationBudget, Turn
from profiles.people.identity import Address, Identity, Role
from tests.standins.model import text_of

WHO = Identity("default", "Tester", Role.OWNER, "default", Address("terminal", "test"))


def is_summary(request):
    return text_of(request["messages"][0]).startswith("You condense")


def summarising(script, summary="They talked."):
    return lambda request: summary if is_summary(request) else script(request)


def text_in(request):
    return json.dumps(request["messages"], ensure_ascii=False)


def extends(later, earlier):
    return later["messages"][: len(earlier["messages"])] == earlier["messages"]


def prose(words):
    return "some words here " * (words // 3)


class Fetch(Arguments):
    words: int = 0
    body: str = ""
    foreign: bool = False


async def _fetch(arguments, _):
    return Output(f"start {prose(arguments.words)} end", untrusted=arguments.foreign)


FETCH = Tool(
    name="fetch", description="Fetch.", arguments=Fetch, handler=_fetch, action=Action(Effect.READ)
)


class AgentHarness:
    """One session on a started bot, with only `fetch` and `todo`, whatever else is installed."""

    def __init__(self, bot):
        self.bot, self.db, self._numbers = bot, bot.db, itertools.count()
        app = bot.app
        app.tools.add(FETCH)
        self.context = ContextBuilder(bot.ctx, ModelMeter(bot.ctx, app.meter.models))
        self.agent = Agent(bot.ctx, self.context, app.tool_executor, app.agent.journal)

    def remember(self, read):
        self.context.extend(layers=[PromptLayer("memory", "memory", read)])

    async def begin(self):
        self.profile = await self.bot.ctx.profiles.open("default")
        self.history = History(self.db, self.profile)
        async with self.db.transaction() as tx:
            self.session = await self.history.begin(tx, WHO.address, 0)
        return self

    def turn(self, *messages, **fields):
        defaults = {
            "key": f"talk:{next(self._numbers)}",
            "session": self.session,
            "only_tools": frozenset({"fetch", "todo"}),
            "messages": [UserMessage(m, 0) if isinstance(m, str) else m for m in messages],
        }
        return Turn(
            kind="chat",
            identity=WHO,
            profile=self.profile,
            started_at=0,
            iterations=IterationBudget(90),
            **defaults | fields,
        )

    async def run(self, turn):
        answer = await self.agent.run(turn)
        async with self.db.transaction() as tx:
            await self.agent.conclude(tx, turn, answer)
        return answer

    async def say(self, *messages, **fields):
        return await self.run(self.turn(*messages, **fields))

    async def store(self, *runs):
        async with self.db.transaction() as tx:
            for messages in runs:
                await self.history.append(tx, self.session, self.turn().key, messages, 0)
