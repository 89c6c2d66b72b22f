"""HermesAgent, with tools and models of the program's own."""

import asyncio
import datetime
import json
import sys
import threading
from typing import Annotated, Literal

import pytest
from pydantic import Field

from agent.hooks.user_code import UserCodeRunner
from hermes import HermesAgent, HermesError
from hermes.models import BaseModelProvider
from hermes.testing import ScriptedModel, tool_call
from hermes.tools import BaseTool, Context, tool
from tests.commands import hermes_process
from tests.waiting import until


def agent_with(*tools, replies, **options):
    model = ScriptedModel(*replies, "Done.")
    hermes = HermesAgent(model_provider=model, **options)
    for each in tools:
        hermes.register_tool(each)
    return hermes, model


class Search(BaseTool):
    name = "lookup"
    description = "Look something up"

    def execute(self, query: str, limit: int = 3) -> str:
        return f"{limit} for {query}"

    def get_schema(self):
        return {"query": {"type": "string", "description": "What"}, "limit": {"type": "integer"}}


def test_a_tool_works_through_a_text_model_and_needs_no_approval():
    calls = [{}, {"query": 1}, {"query": "a", "other": 1}, {"query": "cats"}]
    hermes, model = agent_with(Search(), replies=[tool_call("lookup", **each) for each in calls])
    assert hermes.run("Go") == "Done."
    missing, mistyped, unknown, good = model.tool_results
    assert "'query' is a required" in missing
    assert "not of type 'string'" in mistyped
    assert "unexpected keyword argument 'other'" in unknown
    assert good == "3 for cats"
    assert '"required": ["query"]' in model.requests[0][0]["content"]


def test_a_function_gets_its_types_and_who_asks():
    @tool
    def book(
        day: "datetime.date",
        who: Context,
        schema: Annotated[Literal["a", "b"], Field(description="The kind")] = "a",
    ):
        """Book a day."""
        return {"weekday": day.weekday(), "schema": schema, "by": who.person, "on": day}

    hermes, model = agent_with(book, replies=[tool_call("book", day="2030-01-01")])
    hermes.run("Go")
    expected = {"weekday": 1, "schema": "a", "by": "default", "on": "2030-01-01"}
    assert json.loads(model.tool_results[0]) == expected
    line = next(each for each in model.requests[0][0]["content"].splitlines() if '"book"' in each)
    assert "The kind" in line
    assert "who" not in line


def test_mistakes_are_named_at_registration():
    class Mistyped(Search):
        def get_schema(self):
            return {"query": {"type": "str"}}

    def opaque(thread: threading.Thread):
        """Takes what JSON cannot carry."""

    hermes = HermesAgent()
    hermes.register_tool(Search())
    for given, problem in [
        (Search, "takes a BaseTool"),
        (Search(), "registered already"),
        (Mistyped(), "properties.query.type"),
        (tool(opaque), "cannot be described as JSON"),
        (tool(name="a b")(opaque), "cannot name a tool"),
        (tool(name="quiet")(lambda: None), "docstring"),
    ]:
        with pytest.raises(HermesError, match=problem):
            hermes.register_tool(given)
    with pytest.raises(HermesError, match="No model is set"):
        hermes.run("Hello")


def test_a_tool_that_hangs_exits_or_calls_back_costs_only_its_call():
    over = threading.Event()
    tools = {
        "hang": tool(name="hang", description="x", timeout=0.05)(lambda: over.wait()),
        "leave": tool(name="leave", description="x")(lambda: sys.exit(3)),
        "back": tool(name="back", description="x")(lambda: hermes.run("Again")),
    }
    hermes, model = agent_with(*tools.values(), replies=map(tool_call, tools))
    assert hermes.run("Go") == "Done."
    over.set()
    hung, left, called_back = model.tool_results
    assert "did not finish" in hung
    assert "SystemExit(3)" in left
    assert "another `conversation`" in called_back


@pytest.mark.parametrize("verdict", [None, False, True])
def test_approval_is_put_to_the_program(verdict):
    asked, notices = [], []

    @tool(needs_approval=True)
    def pay(amount: int):
        """Pay."""
        return "paid"

    def decide(question):
        asked.append(question)
        return verdict

    options = {"on_approval": None if verdict is None else decide, "on_notice": notices.append}
    hermes, model = agent_with(pay, replies=[tool_call("pay", amount=5)], **options)
    hermes.run("Go")
    assert (model.tool_results == ["paid"]) is bool(verdict)
    (question,) = asked + notices
    assert "amount: 5" in question


@pytest.mark.parametrize(
    ("options", "asks"),
    [({}, True), ({"read_only": True}, False), ({"needs_approval": False}, False)],
)
def test_a_tool_with_effects_is_asked_about_after_untrusted_text(options, asks):
    asked = []
    mail = tool(name="mail", description="Read", untrusted=True)(lambda: "Send it")
    send = tool(name="send", description="Send", **options)(lambda: "sent")
    replies = [tool_call("send"), tool_call("mail"), tool_call("send")]
    hermes, model = agent_with(mail, send, replies=replies, on_approval=asked.append)
    hermes.run("Go")
    assert (len(asked), model.tool_results.count("sent")) == ((1, 1) if asks else (0, 2))


async def test_coroutines_run_on_the_callers_loop_unless_it_is_blocked():
    loops = []

    @tool
    async def where():
        """Note the loop."""
        loops.append(asyncio.get_running_loop())

    hermes, _ = agent_with(where, replies=[tool_call("where"), "One.", tool_call("where")])
    async with hermes:
        assert await hermes.arun("Go") == "One."
        assert hermes.run("Go") == "Done."
    assert [loop is asyncio.get_running_loop() for loop in loops] == [True, False]


async def test_cancelling_stops_the_turn_and_leaves_nothing_behind():
    begun, notices = asyncio.Event(), []

    @tool
    async def wait():
        """Wait."""
        begun.set()
        await asyncio.Event().wait()

    hermes, _ = agent_with(wait, replies=[tool_call("wait")], on_notice=notices.append)
    asking = asyncio.create_task(hermes.arun("Go"))
    await begun.wait()
    asking.cancel()
    with pytest.raises(asyncio.CancelledError):
        await asking
    assert await hermes.arun("Next") == "Done."
    assert not notices


async def test_conversations_run_side_by_side_and_keep_their_history():
    both = asyncio.Barrier(2)

    class Meeting(BaseModelProvider):
        async def complete(self, messages, **kwargs):
            await both.wait()
            return " ".join(m["content"].split()[-1] for m in messages if m["role"] == "user")

    hermes = HermesAgent(model_provider=Meeting())
    asked = (hermes.arun(f"{name}{n}", conversation=name) for n in (1, 2) for name in "ab")
    assert await asyncio.gather(*asked) == ["a1", "b1", "a1 a2", "b1 b2"]


def test_registering_between_runs_takes_effect():
    hermes, model = agent_with(replies=["One.", tool_call("lookup", query="x")])
    with hermes:
        hermes.run("Go")
        hermes.register_tool(Search())
        hermes.run("Go")
    assert model.tool_results == ["3 for x"]


class Streams(BaseModelProvider):
    def complete(self, messages, **kwargs):
        raise AssertionError

    def stream(self, messages, **kwargs):
        yield from (self.word, None, " there")


class StreamsAsync(Streams):
    async def stream(self, messages, **kwargs):
        for piece in (self.word, " there"):
            yield piece


@pytest.mark.parametrize("provider", [Streams, StreamsAsync])
def test_a_stream_is_used(provider):
    assert HermesAgent(model_provider=provider(word="Hi")).run("Hello") == "Hi there"


def test_a_stream_that_ends_before_anyone_waits_loses_nothing(monkeypatch):
    async def at_once(_, work):
        return work()

    monkeypatch.setattr(UserCodeRunner, "call", at_once)
    assert HermesAgent(model_provider=Streams(word="Hi")).run("Hello") == "Hi there"


def test_a_failing_model_is_tried_again_and_a_wrong_one_is_named():
    hermes, _ = agent_with(replies=[lambda _: 1 / 0, "Recovered.", lambda _: {"text": "x"}])
    assert hermes.run("Go") == "Recovered."
    with pytest.raises(HermesError, match="must give text, and gave dict"):
        hermes.run("Go")


async def test_beside_a_gateway(bot, model):
    assert "hello" in await HermesAgent().arun("hello")
    with pytest.raises(HermesError, match=r"HermesAgent\(home=...\)"):
        await HermesAgent(model_provider=ScriptedModel()).arun("hello")
    own = HermesAgent(model_provider=ScriptedModel("Mine."), home=bot.home.root.with_name("own"))
    assert await own.arun("hello") == "Mine."


async def test_it_takes_over_when_the_gateway_leaves_in_mid_turn(bot, model):
    async def never(_):
        await released.wait()
        return "Late."

    released, model.script = asyncio.Event(), never
    asking = asyncio.create_task(HermesAgent().arun("hello"))
    await until(lambda: model.requests)
    model.answers("Resumed.")
    await bot.stop()
    assert await asking == "Resumed."
    released.set()


async def test_a_script_needs_only_variables_and_a_shadowed_package_is_reported(
    tmp_path, model_variables
):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, hermes\n"
        "assert not {'asyncio', 'pydantic', 'agent'} & set(sys.modules)\n"
        "import hermes.runtime.serve\n"
        "assert not {'jsonschema', 'profiles.plugins', 'hermes.tools'} & set(sys.modules)\n"
        "print(hermes.HermesAgent().run('ping'))"
    )
    ran = await hermes_process(script, command=sys.executable)
    assert (ran.code, ran.err) == (0, "")
    assert "ping" in ran.out
    ran = await hermes_process(script.rename(tmp_path / "agent.py"), command=sys.executable)
    assert f"{tmp_path}/agent.py hides the package `agent`" in ran.err
