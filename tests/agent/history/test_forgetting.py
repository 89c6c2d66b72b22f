"""What /undo says is forgotten is in no table and no export."""

from agent.history.store import History
from profiles.people.identity import Address
from profiles.store import schema
from tests.agent.learning.learning_bot import LearningBot
from tests.bot import OWNER
from tests.commands import hermes
from tests.standins.model import Call
from tests.upgrades import without_audiences
from tests.waiting import until

PASSWORD = "hunter2"


async def tables_with(db, word):
    found = set()
    for table in await schema.tables(db):
        for row in () if table.startswith("search_") else await db.all(f"SELECT * FROM {table}"):
            if word.lower() in str([row[key] for key in row.keys()]).lower():  # noqa: SIM118
                found.add(table)
    return found


async def test_an_undone_password_is_gone_with_its_retries_and_its_quotations(backend, idle_bot):
    bot = await idle_bot.start()
    task = {"goal": f"Check {PASSWORD}"}
    bot.model.answers(Call("delegate_task", tasks=[task]), f"{PASSWORD} is weak", "It is weak.")
    await bot.ask(OWNER, f"My password is {PASSWORD}")
    bot.model.answers(f"Change {PASSWORD}.")
    await bot.ask(OWNER, "/retry")
    assert PASSWORD in await bot.ask(OWNER, "/search password")
    assert PASSWORD in (await hermes("trajectories", "export")).out
    assert await bot.db.value("SELECT COUNT(*) FROM records") == 3

    assert "forgotten" in await bot.ask(OWNER, "/undo")
    assert await tables_with(bot.db, PASSWORD) == set()
    assert PASSWORD not in (await hermes("trajectories", "export")).out
    files = [path for path in bot.home.root.rglob("*") if path.is_file()]
    await until(lambda: not any(PASSWORD.encode() in path.read_bytes() for path in files))
    assert "nothing to take back" in await bot.ask(OWNER, "/undo")
    await bot.ask(OWNER, "Good morning")
    assert "Good morning" in await bot.ask(OWNER, "/sessions")


async def test_what_was_learned_from_an_undone_exchange_goes_with_it(idle_bot):
    learner = await LearningBot(idle_bot).start()
    await learner.ask("weather in Rome")
    await learner.ask("/undo")
    assert await tables_with(learner.bot.db, "Rome") == set()

    await learner.teach(times=3)
    await learner.ask("weather in Rome")
    await learner.ask(f"is it warm in Rome, {PASSWORD}?")
    assert "procedures" in await tables_with(learner.bot.db, PASSWORD)
    await learner.ask("/undo")
    await learner.ask("/undo")
    assert await tables_with(learner.bot.db, PASSWORD) == set()
    assert await tables_with(learner.bot.db, "Rome") == set()
    assert [row["state"] for row in await learner.procedures()] == ["live"]


async def test_what_an_earlier_version_only_hid_is_erased_but_not_what_was_retried(
    backend, idle_bot, telegram
):
    bot = await idle_bot.start()
    await bot.ask(OWNER, f"My password is {PASSWORD}")
    history = History(bot.db, await bot.ctx.profiles.open("default"))
    session = await history.current(Address("telegram", telegram.dm(OWNER)))
    run, _ = await history.last_turn(session)
    async with bot.db.transaction() as tx:
        await history.undo(tx, session, run)
    await bot.ask(OWNER, "Good morning")
    await bot.ask(OWNER, "/retry")
    await bot.stop()
    await without_audiences(bot.home)

    await bot.start()
    assert await tables_with(bot.db, PASSWORD) == set()
    assert [row[0] for row in await bot.db.all("SELECT input FROM records")] == ["Good morning"] * 2
