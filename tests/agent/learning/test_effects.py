"""Procedures that do more than read."""

import asyncio
import json
import re

from agent.tool import Effect
from tests.agent.learning.school import Note
from tests.bot import ALICE, BOB, OWNER
from tests.standins.model import Call, tool_results
from tests.waiting import until


def noting(request, results):
    text = re.search(r'["“](.*)["”]', request)
    if not text:
        return "Hello."
    return f"Noted: {text[1]}" if results else Call("note", text=text[1])


async def praise(school, user=OWNER):
    """Returns the code of the version, which then awaits approval."""
    assert not await school.bot.db.value("SELECT 1 FROM procedures WHERE state = 'waiting'")
    await school.thumb(1, user)
    return re.search(r"/learned approve (\w+)", list(school.bot.chat.shown.values())[-1].text)[1]


async def teach_notes(school, user=OWNER, **how):
    school.agent = noting
    await school.teach('note "{}"', 2, ("milk", "call Ann"), user, **how)
    return await praise(school, user)


async def test_a_write_needs_approval_and_happens_once(school, model):
    code = await teach_notes(school)
    assert await school.cost('note "tea"') == 2
    await school.ask(f"/learned approve {code}")
    assert await school.cost('note "x y"') == 0
    assert school.noted == ["milk", "call Ann", "tea", "x y"]

    async def hang(arguments, _):
        school.noted.append(arguments.text)
        await asyncio.Event().wait()

    school.add("note", Note, hang, Effect.WRITE)
    await school.bot.tell(OWNER, 'note "once"')
    await until(lambda: "once" in school.noted)
    await school.bot.stop()
    await school.start()
    await school.settled()
    assert school.noted[4:] == ["once"]
    assert "outcome is unknown" in tool_results(model.requests[-1])[-1]


async def test_an_effect_never_runs_on_a_guess_or_after_a_remark(school):
    await school.ask(f"/learned approve {await teach_notes(school)}")
    school.agent = lambda *_: "As you wish."
    for text in ('do not note "this"', 'note "a" and "b"', "stop taking notes", 'note "c"'):
        assert await school.ask(text) == "As you wish."
    assert school.noted == ["milk", "call Ann"]


async def test_an_effect_runs_only_after_the_results_that_led_to_it(school):
    def noting_the_cold(_, results):
        if not results:
            return Call("weather", city="Oslo")
        if json.loads(results[0])["temp"] > 0:
            return "It is mild."
        return "Noted." if results[1:] else Call("note", text="coat")

    school.agent = noting_the_cold
    await school.teach("Notiere Mantel, falls es friert", 2)
    await school.ask(f"/learned approve {await praise(school)}")
    assert await school.cost("Notiere Mantel, falls es friert") == 0
    school.degrees["Oslo"] = 15
    assert await school.ask("Notiere Mantel, falls es friert") == "It is mild."
    assert school.noted == ["coat"] * 3


async def test_redo_shows_the_agent_what_was_written(school, model):
    await school.ask(f"/learned approve {await teach_notes(school)}")
    assert await school.cost('note "only once"') == 0
    await school.ask("/learned delete note")
    school.agent = lambda *_: "That is done already."
    await school.ask("/redo")
    sent = model.requests[-1]["messages"]
    assert "only once" in json.dumps([message.get("tool_calls") for message in sent])


async def test_an_irreversible_step_asks_each_time(school):
    async def question_about(text):
        await school.bot.tell(OWNER, f'note "{text}"')
        shown = school.bot.chat.shown.values()
        return (await until(lambda: [m for m in shown if "May I" in m.text and text in m.text]))[0]

    school.add("note", Note, school._note, Effect.IRREVERSIBLE)
    await school.ask(f"/learned approve {await teach_notes(school)}")
    question = await question_about("pay")
    await until(lambda: school.bot.db.value("SELECT 1 FROM parked"))
    assert "pay" not in school.noted
    await school.bot.chat.press(OWNER, question, "Once")
    await until(lambda: "pay" in school.noted)
    await school.settled()
    await school.bot.chat.press(OWNER, await question_about("refund"), "Deny")
    await until(lambda: any("that you denied" in m.text for m in school.bot.chat.shown.values()))
    assert school.noted[2:] == ["pay"]


async def test_an_approval_serves_only_its_giver(school, telegram):
    group = {"chat": telegram.group(1), "mention": True}
    code = await teach_notes(school, ALICE, **group)
    assert "no such procedure" in await school.ask(f"/learned approve {code}", BOB)
    assert "by its code" in await school.ask("/learned approve note", ALICE, **group)
    await school.ask(f"/learned approve {code}", ALICE, **group)
    assert await school.cost('note "hers"', ALICE, **group) == 0
    assert await school.teach('note "{}"', 3, "abc", BOB, **group) == [2, 2, 2]


async def test_an_effect_takes_no_number_beyond_those_seen(school):
    def paying(request, results):
        if int(sum_ := request.split()[-1]) > 100:
            return "That is too much."
        return "Paid." if results else Call("note", text=sum_)

    school.agent = paying
    await school.teach("pay Ann {}", 2, (20, 30))
    await school.ask(f"/learned approve {await praise(school)}")
    assert await school.cost("pay Ann 25") == 0
    assert await school.ask("pay Ann 5000") == "That is too much."
    assert "as a number is outside the range" in await school.ask("/learned")
