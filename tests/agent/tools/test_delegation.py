"""Children of a turn."""

import asyncio
from dataclasses import replace

from agent.events import Drafted, ToolStarted
from agent.messages import UserMessage
from agent.tools.delegation import Delegation
from agent.turn import IterationBudget
from tests.agent.context.harness import AgentHarness, text_in
from tests.bot import ALICE
from tests.standins.model import Call, last_text, text_of, tool_results
from tests.waiting import until

TOOLS = frozenset({"delegate_task", "fetch", "clarify"})


def is_child(request):
    return "Another agent has handed you" in text_of(request["messages"][0])


def delegating(child, *goals):
    def script(request):
        if is_child(request):
            return child(request)
        results = tool_results(request)
        return results[-1] if results else Call("delegate_task", tasks=[{"goal": g} for g in goals])

    return script


async def rows_left(db):
    return await db.value("SELECT (SELECT COUNT(*) FROM journal) + COUNT(*) FROM delegations")


async def endings(db):
    return [row[0] for row in await db.all("SELECT ending FROM records WHERE session IS NULL")]


async def test_children_run_side_by_side_with_fresh_context_and_are_paid_once(bot, model):
    together = asyncio.Barrier(2)

    async def child(request):
        await together.wait()
        return f"did {last_text(request).split()[-1]}"

    model.script = delegating(child, "apples", "pears")
    answer = await bot.ask(ALICE, "canary")
    assert answer.index("did apples") < answer.index("did pears")
    assert not any("canary" in text_in(request) for request in filter(is_child, model.requests))
    records = await bot.db.all("SELECT profile, model_calls FROM records")
    assert len({row[0] for row in records}) == 1
    assert [row[1] for row in records] == [0, 0, 4]
    assert await rows_left(bot.db) == 0


async def test_rights_taint_and_progress_pass_between_parent_and_child(bot, model):
    harness, events = await AgentHarness(bot).begin(), []
    calls = [Call("write_file", path="a", content="b"), Call("clarify", question="?")]
    for foreign in (False, True):
        fetch = Call("fetch", foreign=foreign)
        model.answers(Call("delegate_task", goal="g"), [*calls, fetch], "draft", "ok")
        await harness.run(turn := harness.turn("go", only_tools=TOOLS, emit=events.append))
        assert turn.untrusted is foreign
        assert ["no tool named" in r for r in tool_results(model.requests[-2])] == [1, 1, 0]
    assert "fetch" in [event.call.name for event in events if isinstance(event, ToolStarted)]
    assert {event.text for event in events if isinstance(event, Drafted)} == {"ok"}
    model.answers(Call("delegate_task", goal="g"), "ok")
    await harness.say(UserMessage("go", 0, untrusted=True), only_tools=TOOLS, session=None, key="p")
    assert await bot.db.value("SELECT untrusted FROM records WHERE run LIKE 'p/%'")


async def test_depth_and_steps_are_limited(bot, model):
    harness = await AgentHarness(bot).begin()
    model.script = lambda r: "ok" if tool_results(r) else Call("delegate_task", goal="deeper")
    await harness.say("go", only_tools=TOOLS)
    assert await endings(bot.db) == ["answered"] * 2
    model.requests.clear()
    model.script = delegating(lambda r: "tired" if "tool_choice" in r else Call("fetch"), "a", "b")
    await harness.run(replace(harness.turn("go", only_tools=TOOLS), iterations=IterationBudget(5)))
    assert sum("tool_choice" not in request for request in model.requests) == 5


async def hold_children(bot, model, release):
    async def child(_):
        await release.wait()
        return "late"

    model.script = delegating(child, *"abcde")
    await bot.tell(ALICE, "go")
    await until(lambda: len(model.requests) == 4)


async def test_stop_reaches_the_children_and_no_more_begin(bot, model):
    await hold_children(bot, model, release := asyncio.Event())
    assert "Stopped." in await bot.ask(ALICE, "/stop")
    release.set()
    assert (await endings(bot.db), await rows_left(bot.db)) == (["stopped"] * 3, 0)


async def test_after_a_crash_children_have_records_and_do_not_run_again(bot, model, monkeypatch):
    async def dead(*_):
        pass

    await hold_children(bot, model, release := asyncio.Event())
    with monkeypatch.context() as patch:
        patch.setattr(Delegation, "_conclude", dead)
        await bot.stop()
    release.set()
    await bot.start()
    await bot.settled()
    assert "outcome is unknown" in bot.chat.texts(bot.chat.dm(ALICE))[-1]
    assert (await endings(bot.db), await rows_left(bot.db)) == (["failed"] * 3, 0)


async def test_a_childs_request_for_approval_reaches_the_person(idle_bot, model, telegram):
    bot = await idle_bot.start(boundaries={"require_confirmation_for": ["write"]})
    write = Call("write_file", path="note.txt", content="hello")
    model.script = delegating(lambda request: "wrote" if tool_results(request) else write, "g")
    await bot.tell(ALICE, "go")
    question = await until(lambda: next((m for m in telegram.shown.values() if m.buttons), None))
    assert (question.chat, list(bot.home.profiles.rglob("note.txt"))) == (telegram.dm(ALICE), [])
    await telegram.press(ALICE, question, next(iter(question.buttons)))
    await bot.settled()
    assert [path.read_text() for path in bot.home.profiles.rglob("note.txt")] == ["hello"]
