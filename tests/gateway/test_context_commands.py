"""/compress and /model, and /undo and /retry around them."""

from agent.history.store import History
from agent.messages import AssistantMessage, UserMessage
from tests.agent.context.harness import summarising, text_in
from tests.bot import ALICE, BOB, OWNER
from tests.standins.model import Call, Refuse, last_text
from tests.standins.model_anthropic import AnthropicServer
from tests.standins.model_responses import ResponsesServer
from tests.waiting import until


async def test_undo_and_retry_reach_behind_a_summary(bot, model):
    model.script = summarising(lambda _: "ok", "A digest.")
    assert "nothing to compress" in await bot.ask(ALICE, "/compress")
    for text in ("apples", "pears", "/compress", "plums"):
        await bot.ask(ALICE, text)
    assert "A digest." in text_in(model.requests[-1])
    assert "apples" not in text_in(model.requests[-1])
    await bot.ask(ALICE, "/retry")
    assert model.requests[-1] == model.requests[-2]
    for text in ("/undo", "/undo", "figs"):
        await bot.ask(ALICE, text)
    seen = text_in(model.requests[-1])
    assert [word in seen for word in ("apples", "pears", "plums", "A digest")] == [1, 0, 0, 0]


async def test_a_report_is_not_a_turn(bot, model):
    model.answers("ok")
    await bot.ask(OWNER, 'say "at":null')
    history = History(bot.db, await bot.ctx.profiles.open("default"))
    session = await bot.db.value("SELECT id FROM sessions")
    async with bot.db.transaction() as tx:
        await history.append(tx, session, "job:1", [UserMessage("due"), AssistantMessage("x")], 0)
    await bot.ask(OWNER, "/retry")
    assert last_text(model.requests[-1]).endswith('say "at":null')
    await bot.ask(OWNER, "/undo")
    assert "nothing to take back" in await bot.ask(OWNER, "/undo")
    assert len(await history.messages(session)) == 2


async def test_a_failed_compress_says_so(bot, model):
    model.script = summarising(lambda _: "ok", Refuse(400))
    await bot.ask(ALICE, "apples")
    assert "nothing was changed" in await bot.ask(ALICE, "/compress")
    await bot.ask(ALICE, "pears")
    assert "apples" in text_in(model.requests[-1])


async def test_switching_between_api_modes_with_calls_in_the_history(idle_bot, model, telegram):
    async with AnthropicServer(key="key-one") as claude, ResponsesServer() as gpt:
        others = [claude.settings(name="claude"), gpt.settings(name="org/gpt:1")]
        bot = await idle_bot.start(models=others)
        await bot.use(ALICE, "todo", todos=[{"content": "canary"}])
        assert "stand-in (in use)" in await bot.ask(ALICE, "/model")
        await telegram.press(ALICE, list(telegram.shown.values())[-1], "claude")
        await until(lambda: "Now using claude." in telegram.texts(telegram.dm(ALICE)))
        for server, following in ((claude, "GPT"), (gpt, "1"), (model, "1")):
            server.answers(Call("todo"), "answered")
            assert await bot.ask(ALICE, "go on") == "answered"
            assert (server.invalid, "canary" in str(server.requests[-2])) == ([], True)
            await bot.ask(ALICE, f"/model {following}")
        await bot.ask(ALICE, "/model claude")
        assert "stand-in (in use)" in await bot.ask(BOB, "/model")
        assert "Name one of" in await bot.ask(ALICE, "/model nonesuch")

    await bot.restart()
    assert "claude is no longer set up" in await bot.ask(ALICE, "hi")
    assert "no longer set up" in await bot.ask(ALICE, "/model")
    await bot.ask(ALICE, "/model stand-in")
    assert await bot.ask(ALICE, "hi") == "answered"


async def test_read_only_mode_outlasts_a_summary_and_binds_children(bot, model):
    model.answers("ok")
    for text in ("/readonly on", "hello", "/compress"):
        await bot.ask(ALICE, text)
    write = Call("write_file", path="note.txt", content="hello")
    model.answers(write, Call("delegate_task", goal="write"), write, "Done.")
    await bot.ask(ALICE, "write")
    assert all("read-only mode is on" in text_in(request) for request in model.requests[-2:])
    assert not list(bot.home.profiles.rglob("note.txt"))
