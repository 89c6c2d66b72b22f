"""From repeated requests to free answers, and how people see and steer that."""

import json

from ruamel.yaml import YAML

from agent.learning.savings import by_day
from agent.records import note_reaction
from agent.tool import Effect
from profiles.errors import HermesError
from profiles.identity import Address
from profiles.store.outbox import DAY
from tests.agent.learning.school import Place, School, weather
from tests.bot import ALICE, OWNER, write_settings
from tests.commands import hermes
from tests.standins.model import Call, tool_results
from tests.waiting import until


async def test_the_seventh_request_is_free_and_follows_the_data(school, model):
    await school.teach(times=3)
    assert await school.states() == ["shadow"]
    await school.teach(times=3)
    school.degrees["Oslo"] = 7
    assert (await school.ask("Please, weather in oslo?")).startswith("It is 7 degrees in Oslo.")
    assert not school.asked
    await school.ask("thanks")
    assert "It is 7 degrees" in json.dumps(model.requests[-1]) and not model.invalid
    assert not await school.is_free("weather in Oslo", ALICE)
    assert "Answers: 1. Checks passed: 3/3. Saved: 2 calls" in await school.ask("/learned")
    assert "weather (read)" in await school.ask("/learned show weather-in")


async def test_a_new_value_and_a_new_phrasing_are_earned(school):
    await school.teach()
    assert not await school.is_free("weather in Rome")
    assert await school.is_free("weather in Rome")
    answer = {"procedure": "weather-in", "slots": {"value": "Paris"}, "leftover": ""}
    school.side["paraphrase"] = lambda _: f"```json\n{json.dumps(answer)}\n```"
    assert "21 degrees" in await school.ask("what is the weather like in Paris")
    assert school.asked == ["paraphrase"]
    await school.teach("what is the weather like in {}", 3, ("Oslo", "Rome"))
    assert school.asked == ["agent", "agent"]
    assert await school.is_free("what is the weather like in New York")
    for day, wrong in (
        ("Monday", {"leftover": "Monday"}),
        ("Friday", {"slots": {"value": "Lima"}}),
    ):
        school.side["paraphrase"] = lambda _, wrong=wrong: json.dumps(answer | wrong)
        await school.ask(f"weather for Paris on {day}")
        assert school.asked[:2] == ["paraphrase", "agent"]


async def test_a_drafter_words_what_does_not_align_and_gets_two_repairs(school):
    openings = iter(["Right now, it", "Well, it", "It", "Today it"] * 9)

    def chatty(request, results):
        reply = weather(request, results)
        return reply.replace("It", next(openings)) if results else reply

    good = {"name": "Weather", "reply": "It is {t} degrees in {value}."}
    good["picks"] = {"t": {"path": "temp"}}
    drafts = iter(["{broken", json.dumps(good | {"reply": "It is 21 degrees."}), json.dumps(good)])
    school.agent, school.side["draft"] = chatty, lambda _: next(drafts)
    await school.teach(times=3)
    assert school.asked.count("draft") == 3
    await school.teach(times=3)
    assert await school.is_free("weather in Paris")
    assert [row["name"] for row in await school.procedures()] == ["weather"]


async def test_a_failed_draft_is_not_paid_for_again(school):
    count = iter(range(100, 200))
    school.agent = lambda *a: f"{weather(*a)} ({next(count)})" if a[1] else weather(*a)
    await school.teach(times=3)
    assert school.asked.count("draft") == 3
    await school.teach(times=2)
    assert "draft" not in school.asked and not await school.states()
    assert "not learned: weather in {value}: Because the draft was not" in await school.findings()


async def test_audits_sample_answers_and_a_mismatch_suspends(school):
    await school.teach()
    assert [await school.is_free("weather in Oslo") for _ in range(11)] == [1] * 9 + [0, 1]
    school.agent = lambda *a: "It is 99 degrees in Oslo." if a[1] else weather(*a)
    assert "99" in await school.ask("/redo")
    assert await school.states() == ["suspended"]


async def test_a_persons_correction_suspends_at_once(school):
    await school.teach()
    for correct in (lambda: school.ask("/wrong"), lambda: school.ask("No, that's wrong.")):
        assert await school.is_free("weather in Oslo")
        await correct()
        assert await school.states() == ["suspended"]
        assert "is live" in await school.ask("/learned approve weather-in")
    assert await school.is_free("weather in Oslo")
    await school.thumb(-1)
    await school.teach(times=4)
    assert await school.states() == ["suspended"]
    assert "a person has turned down" in await school.findings()


async def test_a_changed_tool_suspends_and_a_network_error_does_not(school):
    await school.teach()
    report, school.report = school.report, lambda _: HermesError("Cannot connect to the host.")
    await school.teach(times=3)
    assert await school.states() == ["live"]

    class Other(Place):
        unit: str = "C"

    school.report = report
    school.add("weather", Other, school._weather, Effect.READ)
    assert not await school.is_free("weather in Oslo")
    assert await school.states() == ["suspended"]


async def test_drift_is_repaired_and_rolled_back(school):
    await school.teach()
    old = school.report
    school.report = lambda city: json.dumps({"now": {"celsius": school.degrees[city]}})
    assert "It is -4 degrees" in await school.ask("weather in Oslo")
    assert school.fetched[-2:] == ["New York", "Oslo"] and school.asked == ["agent"]
    await school.teach(times=7)
    assert [(row["version"], row["state"]) for row in await school.procedures()] == [(2, "live")]
    code = (await school.procedures())[0]["code"]
    new, school.report = school.report, old
    await school.teach(times=2)
    assert [(row["version"], row["state"]) for row in await school.procedures()] == [(1, "live")]
    assert await school.is_free("weather in Oslo")
    school.report = new
    await school.ask(f"/learned approve {code}")
    assert "goes back to version 1" in (await hermes("learning", "rollback", "weather-in")).out
    await school.settled()
    assert "in a dry run" in (await hermes("learning")).out
    assert not await school.is_free("weather in Oslo")


async def test_the_command_suspends_approves_and_deletes(school):
    await school.teach(times=3)
    assert (await hermes("learning", "approve", "weather-in")).code == 0
    assert await school.is_free("weather in Oslo")
    (row,) = json.loads((await hermes("learning", "--json")).out)
    assert (row["answers"], row["success_rate"], len(row["evidence"])) == (1, None, 3)
    assert json.loads((await hermes("learning", "show", row["code"])).out)["version"] == 1
    await hermes("learning", "suspend", "weather-in")
    await school.teach(times=4)
    assert await school.states() == ["paused"]
    await hermes("learning", "delete", "weather-in")
    assert "no such procedure" in (await hermes("learning", "delete", "weather-in")).err
    assert not await school.states()
    assert "no profile" in (await hermes("learning", "--profile", "nobody")).err


async def test_a_procedure_is_exported_as_a_skill_that_installs(school, tmp_path):
    await school.teach(times=3)
    assert (await hermes("learning", "export", "weather-in", str(tmp_path))).code == 0
    text = ((folder := tmp_path / "weather-in") / "SKILL.md").read_text()
    front = YAML(typ="safe").load(text.split("---")[1])
    assert front.keys() == {"name", "description", "metadata"} and front["name"] == folder.name
    assert front["metadata"]["version"] == "1" and '1. weather (read): {"city": "{value}"}' in text
    stored = await school.bot.db.value("SELECT body FROM procedures")
    assert json.loads((folder / "assets/procedure.json").read_text()) == json.loads(stored)
    assert "exists" in (await hermes("learning", "export", "weather-in", str(tmp_path))).err
    assert "Installed weather-in" in (await hermes("skills", "install", str(folder), "--yes")).out


async def test_right_is_a_thumbs_up_where_there_are_no_reactions(school):
    assert "no answer here" in await school.ask("/right")
    await school.ask("hello")
    assert await school.ask("/right") == "Marked as right."
    assert await school.bot.db.value("SELECT outcome FROM records") == "success"


async def test_the_agent_is_offered_a_procedure_and_another_can_call_it(school, model):
    await school.teach()
    school.degrees["Oslo"] = 3

    def relaying(request, results):
        city = request.split()[-1]
        call = {"name": "weather-in", "values": {"value": city}}
        if not results:
            return Call("use_tool", name="run_procedure", arguments=call)
        return f"Bulletin: {results[0]}"

    school.agent = relaying
    await school.teach("make a weather bulletin about {}", 6, ("Paris", "Oslo"))
    assert "has a tested procedure" in json.dumps(model.requests[-1])
    assert "Bulletin: It is 3 degrees" in await school.ask("make a weather bulletin about Oslo")
    assert not school.asked


async def test_a_praised_run_is_a_hint(school, model):
    await school.ask("forecast weather Paris")
    await school.thumb(1)
    await school.ask("forecast weather Oslo")
    assert "was done well with: weather('Paris')" in json.dumps(model.requests[-1])


async def test_taking_one_thumb_back_leaves_the_other(school):
    await school.ask("hello")
    db, message = school.bot.db, list(school.bot.chat.shown.values())[-1]
    outcomes = []
    for thumb, removed in ((1, False), (-1, False), (1, True), (-1, True)):
        async with db.transaction() as tx:
            chat = Address("telegram", message.chat)
            await note_reaction(tx, chat, message.id, "default", thumb, removed=removed)
        outcomes.append(await db.value("SELECT outcome FROM records"))
    assert outcomes == ["success", "failure", "failure", "unknown"]


async def test_a_learned_command_can_only_read(school, home):
    await school.ask("hello")
    workspace = home.profiles / "default" / "workspace"
    (workspace / "count.sh").write_text("echo 5")
    call = Call("terminal", command="bash count.sh")
    school.agent = lambda _, results: f"Count: {results[-1]}" if results else call
    await school.teach("visitor count", 3)
    await school.ask("/learned approve visitor-count")
    assert await school.is_free("visitor count")
    (workspace / "count.sh").write_text("touch written; echo 6")
    assert not await school.is_free("visitor count")
    assert not (workspace / "written").exists()


async def test_a_recurring_error_comes_with_its_fix_and_a_slowdown_is_found(school, model):
    def report(city):
        school.bot.clock.advance(9 if "slow.example" in city else 0)
        return HermesError("Name the country too.") if city == "Paris" else "Fine"

    def twice(request, results):
        cities = ["Paris", "Paris FR"] if request == "a" else [request]
        return Call("weather", city=cities[len(results)]) if cities[len(results) :] else "Done."

    school.report, school.agent = report, twice
    await school.teach("a", 4)
    assert "it worked with `city='Paris FR'`" in tool_results(model.requests[-1])[0]
    await school.teach("http://slow.example/{}", 3, "xyz")
    assert "slowdown: weather with the host slow.example: Takes 9.0 s" in await school.findings()


async def test_a_plain_turn_costs_nothing_and_old_records_expire(school, monkeypatch):
    db, topics, queries = school.bot.db, [], []
    await school.ask("hello")
    read, signal = db.all, db.on_signal
    monkeypatch.setattr(db, "all", lambda sql, *v: queries.append(sql) or read(sql, *v))
    monkeypatch.setattr(db, "on_signal", lambda topic: topics.append(topic) or signal(topic))
    await school.bot.ask(OWNER, "hello again")
    assert queries and not [sql for sql in queries if "records" in sql or "procedures" in sql]
    assert topics and not {"records", "learned"} & set(topics)
    school.bot.clock.advance(91 * DAY)
    await until(lambda: db.value("SELECT COUNT(*) = 0 FROM records"))


async def test_it_can_be_turned_off(idle_bot):
    school = await School(idle_bot).start(learning={"enabled": False})
    await school.teach(times=3)
    assert not await school.states() and not await by_day(idle_bot.db)


async def test_it_learns_with_no_gateway_running(home, model):
    write_settings(home, model)
    await hermes("chat", "-q", "hello")
    (home.profiles / "default" / "workspace" / "plan").write_text("Rest")
    model.script = lambda asked: next(iter(tool_results(asked)), Call("read_file", path="plan"))
    for _ in range(3):
        await hermes("chat", "-q", "my plan")
    assert "shadow" in (await hermes("learning")).out
