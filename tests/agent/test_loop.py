"""The loop and its tools, driven by a scripted model."""

import asyncio

import pytest

from agent.tool import Action, Arguments, Effect, Tool
from profiles.people.identity import Role
from tests.bot import ALICE, OWNER
from tests.standins.model import Call, Events, chunk, tool_results
from tests.waiting import until


class Word(Arguments):
    word: str


def add_tool(bot, name, handler, effect=Effect.READ, **more):
    async def handle(arguments, _):
        return await handler(arguments.word)

    fields = {"description": name, "arguments": Word, "action": Action(effect)}
    bot.app.tools.add(Tool(name=name, handler=handle, **fields, **more))


@pytest.fixture
def bumps(bot):
    done = []

    async def bump(word):
        done.append(word)
        return "bumped"

    add_tool(bot, "bump", bump, Effect.IRREVERSIBLE)
    return done


async def test_reads_run_together_and_effects_alone_in_order(bot, model):
    log, both = [], asyncio.Barrier(2)

    async def look(word):
        log.append(f"+{word}")
        await both.wait()  # would never pass if the reads ran one after the other
        log.append("-")
        return word

    async def change(word):
        log.append(f"+{word}")
        await asyncio.sleep(0.01)
        log.append("-")
        return word

    add_tool(bot, "look", look)
    add_tool(bot, "change", change, Effect.WRITE)
    names = ["look", "look", "change", "change", "look", "look"]
    model.answers([Call(name, word=word) for name, word in zip(names, "abcdef", strict=True)], "ok")
    await bot.ask(ALICE, "go")
    assert "".join(log) == "+a+b--+c-+d-+e+f--"
    assert tool_results(model.requests[-1]) == list("abcdef")


async def test_the_iteration_budget_ends_in_a_wrap_up(idle_bot, model):
    bot = await idle_bot.start(limits={"iterations": 3})

    def script(request):
        if request.get("tool_choice") == "none":
            return "Two files are done, one is left."
        return Call("write_file", path=f"f{len(model.requests)}", content="x")

    model.script = script
    assert await bot.ask(ALICE, "go on for ever") == "Two files are done, one is left."
    assert len(model.requests) == 4
    assert model.requests[-1]["tools"] == model.requests[0]["tools"]
    assert await bot.db.value("SELECT outcome FROM records") == "partial"


async def test_a_model_that_ignores_the_wrap_up_runs_nothing_more(idle_bot, model):
    bot = await idle_bot.start(limits={"iterations": 1})
    model.script = lambda _: Call("write_file", path=f"f{len(model.requests)}", content="x")
    assert "used up its steps" in await bot.ask(OWNER, "go")
    assert [path.name for path in (bot.home.profiles / "default/workspace").iterdir()] == ["f1"]


async def test_the_same_failure_three_times_stops_the_turn(bot, model):
    model.script = lambda r: "I am stuck." if "tool_choice" in r else Call("read_file", path="no")
    assert await bot.ask(ALICE, "read it") == "I am stuck."
    assert len(tool_results(model.requests[-1])) == 3


async def test_a_failure_that_recurs_between_successes_is_no_loop(bot, model, bumps):
    model.answers(*[Call("read_file", path="no"), Call("bump", word="fix")] * 4, "Done.")
    assert await bot.ask(ALICE, "fix it") == "Done."
    assert len(bumps) == 4


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (Call.raw("bump", '{"word": "a'), "not valid JSON"),
        (Call.raw("bump", '["a"]'), "JSON object"),
        (Call("bump"), "word: Field required"),
        (Call("bump", word="a", force=True), "force"),
        (Call("bumb", word="a"), "Did you mean bump"),
    ],
)
async def test_a_broken_call_runs_nothing_and_goes_back(bot, model, bumps, call, complaint):
    model.answers(call, "Sorry.")
    assert await bot.ask(ALICE, "go") == "Sorry."
    assert complaint in tool_results(model.requests[-1])[0]
    assert (bumps, model.invalid) == ([], [])


async def test_a_cut_off_stream_runs_nothing(bot, model, bumps, telegram):
    call = {"index": 0, "id": "c", "function": {"name": "bump", "arguments": '{"word": "a"}'}}
    model.answers(Events([chunk(tool_calls=[call])]))
    await bot.tell(ALICE, "go")
    await bot.hurry(lambda: bot.db.value("SELECT outcome = 'failure' FROM records"))
    assert bumps == []
    assert 1 < len(model.requests) < 10


async def test_a_tool_that_raises_does_not_end_the_turn(bot):
    async def faulty(word):
        raise KeyError(word)

    add_tool(bot, "faulty", faulty)
    assert "KeyError" in await bot.use(ALICE, "faulty", word="x")


async def test_an_owners_tool_is_neither_offered_to_a_member_nor_run(bot, model):
    async def secret(_):
        return "ran"

    add_tool(bot, "launch", secret, role=Role.OWNER)
    assert "no tool named launch" in await bot.use(ALICE, "launch", word="x")
    assert "launch" not in [tool["function"]["name"] for tool in model.requests[0]["tools"]]
    assert await bot.use(OWNER, "launch", word="x") == "ran"


async def test_after_a_restart_reads_run_again_and_effects_do_not(bot, model, telegram):
    begun = []

    def add_tools(hang):
        async def work(word):
            begun.append(word)
            if word == hang:
                await asyncio.Event().wait()
            return f"did {word}"

        add_tool(bot, "look", work)
        add_tool(bot, "change", work, Effect.WRITE)

    add_tools(hang="b")
    calls = [("change", "a"), ("look", "b"), ("change", "c"), ("change", "d")]
    model.answers([Call(name, word=word) for name, word in calls], "Done.")
    await bot.tell(ALICE, "go")
    for hung, next_to_hang in (("b", "c"), ("c", None)):
        await until(lambda hung=hung: hung in begun)
        await bot.stop()
        await bot.start(connected=False)
        add_tools(next_to_hang)
    await bot.settled()
    assert begun == ["a", "b", "b", "c", "d"]
    a, b, c, d = tool_results(model.requests[-1])
    assert (a, b, d) == ("did a", "did b", "did d")
    assert "outcome is unknown" in c
    assert len(model.requests) == 2
    assert telegram.texts(telegram.dm(ALICE)) == ["Done."]
