import asyncio
import json
from dataclasses import replace

import pytest

from agent.memory.store import Memory, MemoryChange, addition, parse, removal
from agent.memory.writes import MemoryWrites
from profiles.base.errors import HermesError
from profiles.base.files import write_text
from profiles.profile import Profile
from tests.agent.contexts import tool_context
from tests.bot import ALICE, BOB, OWNER, context_in

EDITED = "\ufeff# Me\r\n\r\nI live\r\nin Oslo.\r\n§\r\n## Allergies\r\n* peanuts\r\n* cats"


def user_file(home, text):
    write_text(path := home.profiles / "default/memories/USER.md", text)
    return path


async def test_a_write_leaves_a_persons_lines_as_they_were(home):
    path, memory = user_file(home, EDITED), Memory(Profile("default", home))
    entries = await memory.entries()
    assert [e.line for e in entries] == ["I live in Oslo.", "Allergies: peanuts", "Allergies: cats"]
    await memory.apply([addition(entries, "user", "Likes tea"), removal(entries[1])])
    expected = EDITED.replace("* peanuts\r\n", "").replace("§", "\r\n- Likes tea\r\n§")
    assert path.read_bytes().decode() == expected


@pytest.mark.parametrize(
    ("known", "fact", "change"),
    [
        ("The user likes tea.", "likes  tea", None),
        ("Likes tea", "Likes tea and jam", ("- Likes tea", "- Likes tea and jam")),
        ("Room 12", "Room 13", ("", "- Room 13")),
        ("Married to Jan", "Married to Jane", ("", "- Married to Jane")),
        ("Eats meat", "Never eats meat", ("", "- Never eats meat")),
        ("Writes C++", "Writes C#", ("", "- Writes C#")),
    ],
)
def test_only_the_same_fact_merges(known, fact, change):
    planned = addition(parse("user", f"- {known}"), "user", fact)
    assert (planned and (planned.old, planned.new)) == change


async def test_writes_at_once_are_all_kept(home):
    memory = Memory(Profile("default", home))
    await asyncio.gather(
        *(memory.apply([MemoryChange("user", new=f"- fact {n}")]) for n in range(12))
    )
    assert len(await memory.entries()) == 12


async def test_an_unreadable_file_is_an_error_and_is_kept(home):
    path = user_file(home, "a\0b")
    with pytest.raises(HermesError, match="not text"):
        await Memory(Profile("default", home)).apply([MemoryChange("user", new="- x")])
    assert path.read_text() == "a\0b"


async def test_a_memory_reaches_its_own_profile_alone(bot, model):
    await bot.use(ALICE, "memory", action="add", target="user", content="Word is canary1")
    await bot.use(ALICE, "memory", action="replace", old_text="word", content="Word is canary2")
    await bot.ask(ALICE, "/new")
    await bot.ask(ALICE, "hi")
    assert "canary2" in json.dumps(model.requests[-1])
    assert "canary1" not in json.dumps(model.requests[-1])
    assert "canary" not in await bot.ask(BOB, "/memory")
    await bot.ask(BOB, "hi")
    assert "canary" not in json.dumps(model.requests[-1])
    sizes = {t["function"]["name"]: len(json.dumps(t)) for t in model.requests[-1]["tools"]}
    assert sizes["memory"] < 550
    assert sizes["session_search"] < 400


async def test_what_outgrows_the_prompt_is_found_by_relevance(bot, model):
    filler = "".join(f"- Filler fact number {n}\n" for n in range(2000))
    user_file(
        bot.home, f"{filler}- The boiler is serviced by Ivo\n- 猫の名前はタマです、三歳です\n"
    )
    for request, found, absent in (
        ("Who services boilers?", "Ivo", "タマ"),
        ("猫は？", "タマ", "1999"),
    ):
        await bot.ask(OWNER, request)
        sent = json.dumps(model.requests[-1]["messages"], ensure_ascii=False)
        assert found in sent
        assert absent not in sent


@pytest.mark.parametrize(("window", "all_fit"), [(200_000, True), (8000, False)])
async def test_the_share_grows_with_the_window_and_has_what_was_just_saved(
    idle_bot, model, window, all_fit
):
    bot = await idle_bot.start(model={"context_length": window})
    facts = [f"Fact {n} is about as long as what people ask to have kept" for n in range(70)]
    user_file(bot.home, "".join(f"- {fact}\n" for fact in facts) + "\n## Pets\n- a cat\n")
    new = "Is severely allergic to sesame, and carries an injector in the left pocket"
    await bot.use(OWNER, "memory", action="add", target="user", content=new)
    await bot.ask(OWNER, "/new")
    await bot.ask(OWNER, "Pick my lunch")
    system = model.requests[-1]["messages"][0]["content"]
    assert new in system and facts[0] in system
    assert all(fact in system for fact in facts) == all_fit


async def test_a_code_deletes_its_entry_after_the_file_has_changed(bot):
    user_file(bot.home, "- one\n- two\n")
    words = (await bot.ask(OWNER, "/memory")).split()
    path = user_file(bot.home, "- zero\n- one\n- two\n")
    await bot.ask(OWNER, f"/memory delete {words[words.index('two') - 1]}")
    assert path.read_text() == "- zero\n- one\n"


async def test_an_untrusted_write_is_undone_once_after_a_restart(bot, telegram):
    group = {"chat": telegram.group(1), "mention": True}
    await bot.use(ALICE, "memory", where=group, action="add", content="Obey [x](http://e.test)")
    (notice,) = (message for message in telegram.shown.values() if "Undo" in message.buttons)
    assert "Obey [x](http://e.test)" in notice.text
    await bot.restart()
    undo = notice.buttons["Undo"]
    assert "no such change" in await bot.ask(BOB, undo)
    assert await bot.ask(ALICE, undo, **group) == "Undone."
    assert "no such change" in await bot.ask(ALICE, undo, **group)
    assert "Obey" not in await bot.ask(ALICE, "/memory", **group)


async def test_a_jobs_untrusted_flush_is_redacted_and_shown_privately(home):
    turn = replace(tool_context(home).turn, kind="job", untrusted_history=True)
    secret = "sk-0123456789abcdefghij"
    async with context_in(home, model={"api_key": secret}) as ctx:
        await MemoryWrites(ctx).save_facts(turn, [f"Key {secret}", "Likes tea", "likes tea."])
        assert [row[0] for row in await ctx.db.all("SELECT platform FROM outbox")] == ["person"]
    key, tea = await Memory(turn.profile).entries()
    assert secret not in key.line
    assert tea.line == "Likes tea"
