"""The plan of a conversation."""

from agent.events import Planned, Step
from agent.messages import AssistantMessage, ToolCall, ToolResult
from tests.agent.context.harness import AgentHarness, summarising, text_in
from tests.bot import ALICE, BOB, OWNER
from tests.standins.model import Call, tool_results

STEPS = [{"id": 1, "content": "Read"}, {"id": 2, "content": "Write\nit up"}]
DONE = "[completed] 1: Read\n[pending] 2: Write it up"


async def test_calls_apply_in_order_and_outlast_compression_and_a_restart(bot, model):
    (await bot.ctx.profiles.open("default")).config.write_text("readonly: true")
    finish = Call("todo", todos=[{"id": "1", "status": "completed"}], merge=True)
    model.answers([Call("todo", todos=STEPS), Call("todo", todos=[{"id": "9"}]), finish], "ok")
    await bot.ask(OWNER, "plan")
    _, refused, last = tool_results(model.requests[-1])
    assert ("needs content" in refused, last) == (True, DONE)
    model.script = summarising(lambda _: "ok")
    await bot.ask(OWNER, "/compress")
    await bot.restart()
    assert await bot.use(OWNER, "todo") == DONE
    assert "Write it up" in text_in(model.requests[-2])


async def test_a_plan_belongs_to_its_session_and_goes_with_undo(bot):
    await bot.use(ALICE, "todo", todos=STEPS[:1])
    await bot.use(ALICE, "todo", todos=STEPS)
    await bot.ask(ALICE, "/undo")
    assert await bot.use(ALICE, "todo") == "[pending] 1: Read"
    assert await bot.use(BOB, "todo") == "The plan is empty."
    await bot.ask(ALICE, "/new")
    assert await bot.use(ALICE, "todo") == "The plan is empty."


async def test_a_run_with_no_session_shows_its_plan_when_it_resumes(bot, model):
    harness, events = await AgentHarness(bot).begin(), []
    saved = AssistantMessage("", (ToolCall("c", "todo", "{}"),)), ToolResult("c", "todo", DONE)
    model.answers(Call("todo", todos=[{"content": "Send"}], merge=True), "ok")
    await harness.say("go", *saved, session=None, emit=events.append)
    before = (Step("Read", "completed"), Step("Write it up", "pending"))
    plans = [event.steps for event in events if isinstance(event, Planned)]
    assert plans == [before, (*before, Step("Send", "pending"))]
