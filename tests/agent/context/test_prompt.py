"""The prompt's layers, and how their changes reach a session."""

import json

import pytest

from agent.context.prompt import PromptLayer
from agent.context.tokens import head, tokens
from agent.messages import UserMessage
from tests.agent.context.harness import extends, prose, text_in
from tests.bot import OWNER
from tests.standins.model import Call, text_of


def system(request):
    return text_of(request["messages"][0])


def layer(texts):
    async def read(_):
        return "\n".join(texts)

    return read


async def test_the_first_request_is_small_and_context_accounts_for_it(bot, model):
    await bot.ask(OWNER, "hi")
    assert len(json.dumps(model.requests[0]).encode()) <= 8000
    shown = await bot.ask(OWNER, "/context")
    assert all(part in shown for part in ("of 32,768 tokens", "identity", "tools", "messages"))


async def test_five_layers_in_order_and_the_nearest_soul(harness, model, home):
    (home.root / "SOUL.md").write_text("home soul")
    await harness.say("hi", session=None)
    assert system(model.requests[-1]).startswith("home soul")
    (harness.profile.root / "SOUL.md").write_text("own sóul\r\n", encoding="utf-16")
    (harness.profile.workspace / "AGENTS.md").write_text("use tabs", encoding="utf-8-sig")
    harness.remember(layer(["a memory"]))
    harness.context.extend(layers=[PromptLayer("skills", "skills", layer(["a skill"]))])
    await harness.say("hi", instructions="a hint")
    parts = ("own sóul", "Use your tools", "a hint", "a memory", "a skill", "\nuse tabs")
    places = [system(model.requests[-1]).index(part) for part in parts]
    assert places == sorted(places)
    assert places[0] == 0


async def test_an_agents_file_that_leads_outside_is_named_and_not_read(harness, model, tmp_path):
    (tmp_path / "outside").write_text("canary")
    (harness.profile.workspace / "AGENTS.md").symlink_to(tmp_path / "outside")
    assert not (await harness.say("hi")).failed
    assert "canary" not in text_in(model.requests[-1])
    assert "AGENTS.md could not be read" in system(model.requests[-1])


async def test_a_change_arrives_once_through_restart_and_undo_until_new(bot, model, home):
    model.answers("ok")
    soul = home.root / "SOUL.md"
    soul.write_text("Be kind.\nBe slow.")
    await bot.ask(OWNER, "one")
    soul.write_text("Be kind.\nBe quick.")
    await bot.ask(OWNER, "two")
    await bot.ask(OWNER, "/undo")
    await bot.ask(OWNER, "three")
    await bot.restart()
    await bot.ask(OWNER, "four")
    await bot.ask(OWNER, "/new")
    await bot.ask(OWNER, "five")
    one, _, three, four, five = model.requests
    assert extends(three, one)
    assert extends(four, three)
    assert text_in(four).count(r"Added:\nBe quick.\nNo longer holds:\nBe slow.") == 1
    assert "Be quick." in system(five)
    assert "Be slow." not in text_in(five)


@pytest.mark.parametrize("saved", ["nothing", "the request", "the notes"])
async def test_notes_come_once_after_a_crash(harness, model, saved):
    memory, journal = ["likes tea"], harness.agent.journal
    harness.remember(layer(memory))
    await harness.say("one")
    memory.append("has a cat")
    harness.context.extend(notes=[layer(["a recollection"])])
    lost = harness.turn("two")
    if saved == "the request":
        await journal.save(lost)
    await harness.context.open(lost)
    if saved == "the notes":
        await journal.save(lost)
    resumed = harness.turn(key=lost.key)
    await journal.restore(resumed)
    resumed.messages = resumed.messages or [UserMessage("two", 0)]
    await harness.run(resumed)
    assert text_in(model.requests[-1]).count("a recollection") == 1
    model.answers("ok")
    await harness.say("three")
    texts = [text_of(m) for m in model.requests[-1]["messages"] if m["role"] == "user"]
    assert sum("has a cat" in text for text in texts) == 1


async def test_layers_shrink_to_a_small_window(harness, model):
    (harness.profile.root / "SOUL.md").write_text("Be kind.")
    (harness.profile.workspace / "AGENTS.md").write_text("規則です。\n" * 20_000)
    harness.remember(layer([prose(30)] * 2000))
    assert not (await harness.say("hi", instructions="a hint")).failed
    prompt = system(model.requests[-1])
    assert tokens(prompt) < 1700
    assert all(part in prompt for part in ("Be kind.", "a hint", "some words", "規則です。"))


def test_the_estimate_allows_for_dense_text():
    assert tokens("東京" * 500) >= 1000
    assert tokens("1,2;" * 250) >= 600
    assert 230 <= tokens(prose(200)) <= 300
    assert 90 <= tokens(head("東京 x " * 500, 100)) <= 100


async def test_finding_a_rare_tool_leaves_the_list_of_tools_alone(bot, model):
    through = Call("use_tool", name="delegate_task", arguments={})
    model.answers(Call("find_tools", query="delegate"), through, Call("delegate_task"), "Done.")
    await bot.ask(OWNER, "go")
    first, *_, last = model.requests
    found, *ran = (text_of(m) for m in last["messages"] if m["role"] == "tool")
    assert '"name": "delegate_task"' in found
    assert ran == ["Error: Give a goal, or a list of tasks."] * 2
    assert all(request["tools"] == first["tools"] for request in model.requests)
    assert "delegate_task" not in json.dumps(first["tools"])
