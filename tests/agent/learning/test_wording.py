"""Learning from requests that are worded differently, and reading wordings that are new."""

import json
import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from agent.learning.interpreter import Scene
from agent.learning.library import Standing, Version
from agent.learning.procedure import Procedure, Step
from agent.learning.results import Pick
from agent.learning.runs import Called, Run
from agent.learning.shelf import Shelf
from agent.learning.slots import Slot, World
from agent.learning.tracing import fit
from agent.tool import Effect
from profiles.store.holdings import merge
from profiles.store.outbox import DAY
from tests.agent.learning.school import weather
from tests.bot import ALICE
from tests.standins.model import Call

WORDINGS = (
    "weather in Paris",
    "tell me the weather in Oslo",
    "tell me the weather for New York right now",
    "weather for Oslo right now",
    "what is the weather in Paris right now",
    "tell me the weather for Oslo",
)
SPLICED = "tell me the weather in New York right now"


async def test_six_wordings_teach_a_seventh(school):
    for number, request in enumerate(WORDINGS, 1):
        assert not await school.is_free(request)
        assert await school.states() == ["shadow" if number < 6 else "live"] * (number >= 3)
    school.degrees["New York"] = 1
    assert (await school.ask(SPLICED)).startswith("It is 1 degrees in New York.")
    assert not school.asked
    for other in ("tell me the weather in Rome", f"{SPLICED} and in Oslo", f"do not {SPLICED}"):
        assert not await school.is_free(other)


async def test_a_spliced_wording_is_audited_and_then_has_to_earn_its_place(school):
    for request in WORDINGS:
        await school.ask(request)
    assert [await school.is_free(SPLICED) for _ in range(11)] == [1] * 9 + [0, 1]
    school.agent = lambda _, results: weather("Rome", results)
    await school.ask("/redo")
    school.agent = weather
    assert [await school.is_free(SPLICED) for _ in range(4)] == [0, 0, 0, 1]


async def test_a_wording_that_once_went_another_way_is_not_spliced(school):
    school.agent = lambda _, results: "Noted." if results else Call("note", text="weather")
    await school.ask(SPLICED)
    school.agent = weather
    for request in WORDINGS:
        await school.ask(request)
    assert [await school.is_free(SPLICED) for _ in range(2)] == [False, True]


async def test_the_same_calls_for_another_purpose_are_another_request(school):
    def by_subject(request, results):
        if results and (subject := re.search("wind|rain", request)):
            return f"The {subject[0]} is {json.loads(results[0])[subject[0]]}."
        return weather(request, results)

    school.agent = by_subject
    school.report = lambda c: json.dumps({"temp": school.degrees[c], "wind": len(c), "rain": 77})
    for request in ("weather in Paris", "wind in Oslo", "how is the rain in New York"):
        await school.ask(request)
        assert school.asked == ["agent", "agent"]
    assert not await school.states() and not await school.findings()
    for request in WORDINGS[1:]:
        await school.ask(request)
    assert await school.is_free(SPLICED)
    assert await school.ask("tell me the wind in Paris") == "The wind is 5."


async def test_a_phrasing_whose_reply_says_a_little_more_is_never_taken_on(school):
    await school.teach()
    answer = {"procedure": "weather-in", "slots": {"value": "Paris"}, "leftover": ""}
    school.side["paraphrase"] = lambda _: json.dumps(answer)
    await school.ask("weather in Paris, and a coat?")  # so the phrasing is proposed
    school.agent = lambda *a: f"{weather(*a)} Take a coat." if a[1] else weather(*a)
    for _ in range(5):
        assert "Take a coat." in await school.ask("weather in Paris, and a coat?")


async def test_other_words_do_not_get_round_a_suspension(school):
    await school.teach(times=3)
    await school.ask("/learned suspend weather-in")
    for request in WORDINGS[1:]:
        await school.ask(request)
    assert await school.states() == ["paused"]


def version(
    name, phrasings, fact="count", reply="{fact1}", effect=Effect.READ, state="live", **values
):
    slots = {slot: Slot("seen", tuple(known.split())) for slot, known in values.items()}
    procedure = Procedure(
        trigger=phrasings[0],
        slots=slots,
        steps=(Step("people", {slot: f"{{{slot}}}" for slot in slots}, effect),),
        picks={"fact1": Pick(1, fact)},
        reply=reply,
        example="",
    )
    standing = Standing(dict.fromkeys(phrasings, 1), dict.fromkeys(phrasings, True))
    return Version(name, procedure, state, "", standing, frozenset(), 0)


def read(message, *versions):
    hit = Shelf(versions).match(message, "", World())
    return hit and (hit.version.id, hit.values)


OFFICE = [
    "people in the office in {city}",
    "how many people in the office in {city} now",
    "how many people are in the office in {city} now",
    "how many people at the office in {city} now",
]


@pytest.mark.parametrize(
    ("message", "is_read"),
    [
        ("How many people in the office in oslo?", True),
        ("people in the office in Oslo now", True),
        ("how many people in Oslo", False),  # every pair is known, but it leaves out the office
        ("people in the office in Oslo in Oslo", False),
        ("people in the office in Oslo now now", False),
        ("people at the office in Oslo", False),  # one phrasing is too few to vouch for "at"
        ("people not in the office in Oslo", False),
        ("people in the office in Lima", False),
        ("people in the office", False),
        ("", False),
    ],
)
def test_a_splice_adds_nothing_unknown_and_leaves_nothing_out(message, is_read):
    expected = ("office", {"city": "Oslo"}) if is_read else None
    assert read(message, version("office", OFFICE, city="Oslo")) == expected


def test_only_a_live_procedure_that_needs_no_approval_is_spliced():
    for unfit in ({"state": "shadow"}, {"effect": Effect.WRITE}):
        shelved = version("office", OFFICE, city="Oslo", **unfit)
        assert read("people in the office in Oslo now", shelved) is None


@pytest.mark.parametrize(
    ("report", "is_read"),
    [(["count"], True), (["names"], False), (["count", "{fact1}, which is too many"], False)],
)
def test_wordings_and_values_are_shared_by_those_that_report_the_same(report, is_read):
    by_day = [
        "people in the office in {city} on {day}",
        "staff in {city} on {day}",
        "{city} on {day}",
    ]
    kin = (
        version("office", OFFICE, city="Oslo"),
        version("day", by_day, *report, city="Rome", day="1"),
    )
    expected = ("day", {"city": "Oslo", "day": "1"}) if is_read else None
    assert read("how many people in the office in Oslo on 1", *kin) == expected


def test_unspaced_text_is_spliced_too():
    wordings = ["今の{city}の人数", "今の{city}の人数は", "今の{city}の社員数を教えて"]
    shelved = version(
        "人数", [*wordings, "{city}の人数を教えて", "{city}の数を教えて"], city="東京"
    )
    assert read("今の東京の人数を教えて", shelved) == ("人数", {"city": "東京"})


async def test_a_wording_with_a_condition_is_not_taken_on(school):
    await school.teach()
    await school.teach("weather in {} if it is below zero", 3, ["Oslo"])
    school.degrees["Oslo"] = 10
    assert not await school.is_free("weather in Oslo if it is below zero")


async def test_a_named_day_is_not_taken_for_today(school):
    def diary(_, results):
        day = str(datetime.fromtimestamp(school.bot.clock.now(), UTC).date())
        return f"Found {results[0]}" if results else Call("weather", city=day)

    school.agent, school.report = diary, lambda day: str(int(day[-2:]) * 1000 + 1)
    for _ in range(3):
        await school.ask("agenda for Monday")
        school.bot.clock.advance(7 * DAY)
    assert not await school.states() and "a day that is named" in await school.findings()
    for request in ("diary", "diary", "diary for Monday"):
        await school.ask("/new")
        await school.teach(request, 4)
        school.bot.clock.advance(7 * DAY)
    school.bot.clock.advance(DAY)
    assert await school.is_free("diary")
    assert not await school.is_free("diary for Monday")


def test_equal_values_do_not_show_which_slot_is_which():
    procedure = version("people", ["move {a} to {b}"], a="5", b="5 7").procedure

    def phrasing(b):
        calls = (Called("people", {"a": "5", "b": b}, "{}"),)
        run = Run(f"give {b} what 5 has", calls, "", Scene(0, UTC, "telegram:1"))
        return (lesson := fit(replace(procedure, picks={}), run)) and lesson.phrasing

    assert (phrasing("7"), phrasing("5")) == ("give {b} what {a} has", None)


@pytest.mark.parametrize("stop", ["/learned suspend weather-in", "/wrong"])
async def test_what_a_person_has_stopped_is_not_learned_under_another_name(school, stop):
    await school.teach(times=7)
    await school.ask(stop)
    await school.ask("/new")
    await school.teach("forecast for {}")
    await school.teach(times=3)
    assert not await school.is_free("weather in Oslo")
    assert len(await school.states()) == 1


async def test_a_merge_does_not_get_round_a_suspension(school):
    await school.teach(times=3)
    await school.ask("/learned suspend weather-in")
    school.bot.clock.advance(DAY)
    await school.teach(times=3, user=ALICE)
    async with school.bot.db.transaction() as tx:
        hers = await tx.value("SELECT profile FROM procedures WHERE state = 'shadow'")
        await merge(tx, hers, "default")
    school.report = lambda city: json.dumps({"celsius": school.degrees[city]})
    await school.teach()
    assert await school.states() == ["paused"]


async def test_other_words_must_spell_out_a_number_that_the_steps_keep(school):
    school.agent = lambda _, results: results[0] if results else Call("weather", city="2037-01-05")
    school.report = lambda _: "Dentist"
    await school.teach("agenda for 2037-01-05")
    await school.ask("/new")
    await school.teach("agenda for today", 3)
    school.bot.clock.advance(DAY)
    assert await school.is_free("agenda for 2037-01-05")
    assert not await school.is_free("agenda for today")
