"""Tools whose arguments are a JSON schema that someone else wrote."""

import json

from aiohttp import web

from agent.tool import Action, Effect, RawArguments, Tool
from tests.bot import ALICE
from tests.standins.server import Server


def echo(parameters):
    async def handler(arguments, _):
        return json.dumps(arguments.model_dump())

    return Tool(
        name="echo",
        description="Echo",
        arguments=RawArguments,
        parameters=parameters,
        handler=handler,
        action=Action(Effect.READ),
    )


async def test_arguments_are_checked_and_arrive_as_sent(bot):
    fields = {"count": {"type": "integer"}, "parent": {"type": ["string", "null"]}}
    bot.app.tools.add(echo({"properties": fields, "required": ["count", "parent"]}))
    odd = {"count": 2, "parent": None, "model_dump": 1, "_x": [None], "a-b": "c"}
    assert json.loads(await bot.use(ALICE, "echo", **odd, left_out=None)) == odd
    refusal = await bot.use(ALICE, "echo", count="two")
    assert "count: 'two' is not of type 'integer'" in refusal
    assert "'parent' is a required property" in refusal


async def test_a_reference_is_never_fetched(bot):
    class Schemas(Server):
        def routes(self):
            return [web.get("/a", self.strict)]

        async def strict(self, request):
            asked.append(request)

    asked = []
    async with Schemas() as server:
        bot.app.tools.add(echo({"properties": {"a": {"$ref": f"{server.url}/a"}}}))
        assert await bot.use(ALICE, "echo", a=1) == '{"a": 1}'
    assert not asked


async def test_a_removed_tool_is_gone_and_can_come_back_changed(bot):
    bot.app.tools.add(echo({"required": ["a"]}))
    assert "required" in await bot.use(ALICE, "echo")
    bot.app.tools.remove("echo")
    assert "There is no tool named echo" in await bot.use(ALICE, "echo")
    bot.app.tools.add(echo({}))
    assert await bot.use(ALICE, "echo") == "{}"
    assert "required" not in bot.app.tools.schema("echo").parameters
