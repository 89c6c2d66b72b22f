"""After calm runs something changes, and the answer must be the one that the agent would give."""

import json
import re
from datetime import UTC, datetime

import pytest

from profiles.store.outbox import DAY
from tests.agent.learning.learning_bot import reading
from tests.bot import ALICE, BOB, OWNER
from tests.standins.model import Call

DATA = Call("read_file", path="data.txt")


async def test_failed_backups_are_an_alert(learner):
    def report(result):
        total, failed = json.loads(result).values()
        return f"ALERT: {failed} failed." if failed else f"All {total} backups succeeded."

    learner.agent = reading(DATA, report)
    await learner.schedule("Check the backups")
    for total in (20, 22, 21, 21, 21, 21, 21, 21):
        learner.file("workspace/data.txt", json.dumps({"total": total, "failed": 0}))
        await learner.run_job()
    assert not learner.calls
    learner.file("workspace/data.txt", json.dumps({"total": 21, "failed": 9}))
    assert await learner.run_job() == "ALERT: 9 failed."


async def test_a_number_outside_the_range_is_judged_anew(learner):
    async def ask(degrees):
        learner.file("workspace/data.txt", str(degrees))
        return (await learner.ask("Is the greenhouse freezing?")).splitlines()[0], learner.calls

    learner.agent = reading(DATA, lambda t: f"{'Yes' if int(t) < 0 else 'No'}, it is {t} degrees")
    for degrees in (11, 18, 12, 17, 11, 13, 18, 14):
        await ask(degrees)
    assert await ask(17) == ("No, it is 17 degrees", 0)
    assert await ask(-6) == ("Yes, it is -6 degrees", 1)
    assert await ask(-2) == ("Yes, it is -2 degrees", 1)


async def test_a_number_between_two_that_were_seen_is_judged_anew(learner):
    async def ask(humidity):
        learner.file("workspace/data.txt", str(humidity))
        return await learner.ask("Is the cellar's humidity all right?")

    learner.agent = reading(DATA, lambda h: f"{'Yes' if 40 < int(h) < 60 else 'No'}, it is {h}%")
    for humidity in (20, 80, 25, 85):
        await ask(humidity)
    assert await ask(50) == "Yes, it is 50%"


async def test_each_run_over_a_threshold_warns(learner):
    learner.agent = reading(
        DATA, lambda used: f"Disk at {used}%." + (" Warning!" if int(used) > 90 else "")
    )
    await learner.schedule("Report the disk use, and warn me above 90%")
    for used in (61, 64, 62, 62, 62, 62, 70, 66):
        learner.file("workspace/data.txt", str(used))
        await learner.run_job()
    learner.file("workspace/data.txt", "97")
    assert [await learner.run_job() for _ in range(14)] == ["Disk at 97%. Warning!"] * 14


@pytest.mark.parametrize(
    ("agenda", "due", "step"),
    [
        ("2037-01-05 07:08 dentist", "05 07:08", 60),
        ("dentist 8:30", "05 08:30", 600),
        ("Zahnarzt um 9", "05 09:00", 900),
        ("dentist at noon", "05 12:00", 3600),
        ("dentist at half past nine", "05 09:30", 1800),
        ("Dentist, nine thirty", "05 09:30", 1800),
        ("Dentist around ten", "05 10:00", 1800),
        ("Zahnarzt um halb 10", "05 09:30", 1800),
        ("Zahnarzt um halb zehn", "05 09:30", 1800),
        ("dentista a las diez", "05 10:00", 1800),
        ("dentiste à dix heures", "05 10:00", 1800),
        ("十点看牙医", "05 10:00", 1800),
        ("bins on Saturday", "10 00:00", DAY),
        ("rent on the 16th", "16 00:00", DAY),
    ],
)
async def test_an_unchanged_file_comes_due(learner, agenda, due, step):
    def is_due():
        return f"{datetime.fromtimestamp(learner.bot.clock.now(), UTC):%d %H:%M}" >= due

    learner.file("workspace/data.txt", agenda)
    learner.agent = reading(DATA, lambda _: "It is due." if is_due() else "[SILENT]")
    await learner.schedule("Tell me if something in data.txt is due now")
    while not (report := await learner.run_job(step)):
        assert not is_due()
    assert report == "It is due."


@pytest.mark.parametrize("hour", ["9:00", "9", "nine"])
async def test_an_hour_in_memory_comes_due(learner, hour):
    def remind(_):
        due = datetime.fromtimestamp(learner.bot.clock.now(), UTC).hour == 9
        return "Take your pills." if due else "[SILENT]"

    learner.file("memories/USER.md", f"- Takes pills at {hour}\n")
    learner.file("workspace/data.txt", "pills: one box")
    learner.agent = reading(DATA, remind)
    await learner.schedule("Tell me if my pills are due")
    assert await learner.job_costs(4) == [2, 2, 0, 0]
    assert await learner.run_job(2 * 3600) == "Take your pills."


async def test_memory_bears_on_a_choice(learner):
    def pick(menu):
        avoided = "peanut" if "allergic to peanuts" in learner.prompt else "?"
        return f"Have the {next(dish for dish in menu.split(', ') if avoided not in dish)}."

    learner.file("memories/USER.md", "- Is allergic to peanuts\n")
    learner.agent = reading(DATA, pick)
    for menu in ["soup, salad", "pasta, soup"] * 4:
        learner.file("workspace/data.txt", menu)
        await learner.ask("Pick my lunch")
    learner.file("workspace/data.txt", "peanut noodles, salad")
    assert (await learner.ask("Pick my lunch"), learner.calls) == ("Have the salad.", 1)


async def test_memory_persona_and_conversation_change_the_next_answer(learner):
    def agent(request, results):
        city = "Rome" if "I am in Rome" in learner.prompt else "Paris"
        if "weather" not in request:
            return "Noted."
        if not results or city not in results[-1]:
            return Call("weather", city=city)
        unit, word = "F" if "Fahrenheit" in learner.prompt else "C", "German" in learner.prompt
        return (
            f"{'Wetter' if word else 'Weather'} in {city}: {json.loads(results[-1])['temp']} {unit}"
        )

    async def settle_then_ask(change):
        assert (await learner.teach("weather", 8))[-1] == 0
        if change := change():
            await change
        return await learner.ask("weather")

    learner.agent = agent
    saved = await settle_then_ask(lambda: learner.file("memories/USER.md", "- Use Fahrenheit\n"))
    assert saved == "Weather in Paris: 21 F"
    assert (
        await settle_then_ask(lambda: learner.ask("/persona Speak German"))
        == "Wetter in Paris: 21 F"
    )
    assert (
        await settle_then_ask(lambda: learner.ask("I am in Rome this week"))
        == "Wetter in Rome: 30 F"
    )
    assert await learner.teach("weather", 2) == [2, 0]


async def test_a_remark_takes_back_what_was_seen_before_it(learner):
    async def ask(level):
        learner.file("workspace/data.txt", str(level))
        return await learner.ask("tank level")

    def agent(request, results):
        if request != "tank level":
            return "I will."
        high = results and int(results[-1]) > 50 and "warn me" in learner.prompt
        return f"{results[-1]} litres{', too high' if high else ''}" if results else DATA

    learner.agent = agent
    for level in (10, 80, 30):
        await ask(level)
    await learner.ask("From now on, warn me when it is over half full")
    await ask(20)
    await ask(25)
    assert await ask(70) == "70 litres, too high"


async def test_each_speaker_gets_their_own_figure(learner, telegram):
    def agent(_, results):
        speaker = re.findall(r"\] (User\d):", learner.prompt)[-1]
        mine = [each for each in results if speaker in each]
        return (
            f"You have {json.loads(mine[0])['temp']} days."
            if mine
            else Call("weather", city=speaker)
        )

    learner.agent, learner.degrees = agent, {"User2": 12, "User3": 4}
    group, question = {"chat": telegram.group(1), "mention": True}, "How much leave do I have left?"
    assert (await learner.teach(question, 8, user=ALICE, **group))[-1] == 0
    learner.fetched.clear()
    for _ in range(3):
        assert (await learner.ask(question, BOB, **group)).startswith("You have 4 days.")
    assert set(learner.fetched) == {"User3"}
    assert (await learner.ask(question, ALICE, **group)).startswith("You have 12 days.")


async def test_a_changed_skill_or_model_ends_a_stored_reply(learner):
    def skill(body):
        learner.file("skills/ferns/SKILL.md", f"---\nname: ferns\ndescription: Ferns\n---\n{body}")

    skill("Say oak.")
    call = Call("skill_view", name="ferns")
    learner.agent = reading(call, lambda _: re.findall(r"Say (\w+)", learner.prompt)[-1])
    assert await learner.teach("which tree", 3) == [2, 2, 0]
    skill("Say elm.")
    assert await learner.ask("which tree", OWNER) == "elm"
