"""`send_message`, and the posting beneath it."""

import json

from agent.history.posts import post
from agent.messages import load_message
from agent.tools.send_message import SendMessage, send_message_tool
from profiles.people.identity import Address
from profiles.people.targets import OUT_OF_REACH
from profiles.store.outbox import OutboxMessage, privately
from tests.agent.contexts import tool_context
from tests.bot import ALICE, BOB, OWNER, context_in


async def notes(db):
    rows = await db.all("SELECT body FROM messages WHERE run LIKE 'note:%' ORDER BY id")
    return [load_message(row["body"]) for row in rows]


async def test_a_message_arrives_attributed_and_enters_the_history(bot, model, telegram):
    group = {"chat": telegram.group(1), "mention": True}
    await bot.ask(ALICE, "hello", **group)
    await bot.use(ALICE, "send_message", target=f"telegram:{group['chat']}", message="Lunch at 1")
    assert telegram.texts(group["chat"])[-1] == "Message from User2:\n\nLunch at 1"
    assert [note.untrusted for note in await notes(bot.db)] == [True]
    await bot.ask(BOB, "when?", **group)
    assert "Lunch at 1" in json.dumps(model.requests[-1])


async def test_a_member_learns_nothing_of_chats_out_of_reach(bot, model, telegram):
    group, bobs = telegram.group(1), f"telegram:{telegram.dm(BOB)}"
    await bot.ask(BOB, "hello")
    await bot.ask(ALICE, "hello", chat=group, mention=True)
    for target in (bobs, "telegram:404", "terminal:default", f"telegram:{group}:77"):
        refusal = await bot.use(ALICE, "send_message", target=target, message="psst")
        assert refusal == f"Error: {target} is out of reach. {OUT_OF_REACH}"
    assert not await bot.db.value("SELECT COUNT(*) FROM outbox WHERE text LIKE '%psst%'")
    listing = await bot.use(ALICE, "send_message")
    assert f"telegram:{group}" in listing
    assert bobs not in listing


async def test_an_owner_reaches_any_chat_but_not_from_a_group(bot, telegram):
    where, bobs = {"chat": telegram.group(1), "mention": True}, f"telegram:{telegram.dm(BOB)}"
    await bot.ask(BOB, "hello")
    await bot.use(OWNER, "send_message", target=bobs, message="Hi")
    assert telegram.texts(telegram.dm(BOB))[-1].startswith("Message from User1 (owner):\n\nHi\n")
    assert f"{bobs} User3" in await bot.use(OWNER, "send_message")
    listing = await bot.use(OWNER, "send_message", where=where)
    assert f"telegram:{where['chat']} (this chat)" in listing
    assert f"telegram:{telegram.dm(OWNER)}" not in listing


def test_only_another_chat_is_lasting(home):
    tool, context = send_message_tool(None), tool_context(home)
    targets = ("", "test:default", "telegram", "telegram:5")
    lasting = [tool.action_of(SendMessage(target=each), context).lasting for each in targets]
    assert lasting == [False, False, True, True]


async def test_posting_happens_once_and_trusts_only_the_chats_own_profile(home):
    chat = Address("terminal", "default")
    async with context_in(home) as ctx:
        async with ctx.db.transaction() as tx:

            async def send(address, profile, **how):
                message = OutboxMessage(text="1. News", profile=profile)
                return await post(ctx, tx, address, message, source="a job", **how)

            assert await send(chat, "default", key="a")
            assert not await send(chat, "default", key="a")
            await send(chat, "default", untrusted=True)
            await send(chat, "another")
            await send(privately("default"), "default")
            await send(Address("telegram", "404"), "default")
        assert [note.untrusted for note in await notes(ctx.db)] == [False, True, True]
        assert await ctx.db.value("SELECT COUNT(*) FROM sessions") == 1
        assert await ctx.db.value("SELECT COUNT(*) FROM outbox") == 5
