"""A restore repeats no effect, gives no revoked person access, and drops no new message."""

import json
import shutil
import time

import pytest

from gateway.inbound.restore_cutoff import NOTICE, RestoreCutoff
from hermes.cli import backup
from profiles.store import schema
from profiles.store.database import connect
from tests.bot import ALICE, BOB, OWNER, validated, write_settings
from tests.clocks import MovableClock
from tests.commands import hermes
from tests.cron.jobs import HOUR, create, ended
from tests.gateway.conftest import idle_gateway, server  # noqa: F401
from tests.gateway.contract import deliver, prompt
from tests.hermes.cli.test_backup import saved, succeeds  # noqa: F401
from tests.profiles.test_lifecycle import everything_in
from tests.waiting import until

# ruff: noqa: F811
pytestmark = pytest.mark.sqlite


def damage(home):
    home.database.write_bytes(b"not a database" * 1000)


def asked(bot, words):
    return sum(words in request["messages"][-1]["content"] for request in bot.model.requests)


@pytest.mark.parametrize("former", ["whole", "damaged"])
async def test_no_message_is_acted_on_twice(idle_gateway, server, saved, former):
    bot, chat = await idle_gateway.start(), server.dm(ALICE)
    await bot.ask(ALICE, "before")
    await bot.stop()
    await succeeds("send", f"{server.name}:{chat}", "owed")
    await succeeds("backup", saved)
    await (await bot.start()).settled()
    await bot.ask(ALICE, "order a pizza")
    await until(lambda: not getattr(server, "pending", ()))
    await bot.stop()
    await server.say(BOB, "sent while it was down")
    if former == "damaged":
        damage(bot.home)

    await succeeds("restore", saved, "--replace")
    await deliver(await bot.start())
    await until(lambda: server.texts(server.dm(BOB)))
    await bot.ask(ALICE, "last")
    await until(lambda: asked(bot, "last"))
    await bot.settled()
    outcome_unknown = former == "damaged" and server.name != "telegram"
    assert (asked(bot, "pizza"), asked(bot, "was down")) == (1, 0 if outcome_unknown else 1)
    for person in (ALICE, BOB):
        assert server.texts(server.dm(person)).count(NOTICE) == outcome_unknown
    shown, may_repeat = "\n".join(server.texts(chat)), former == "damaged" and not outcome_unknown
    assert (shown.count("owed"), shown.count("possible repeat")) == (1 + may_repeat, may_repeat)


@pytest.mark.parametrize("corrected", [True, False])
async def test_from_now_on_a_fast_clock(idle_gateway, server, saved, monkeypatch, corrected):
    bot, fast = await idle_gateway.start(), MovableClock(time.time() + HOUR)
    await bot.ask(ALICE, "before")
    await bot.stop()
    await succeeds("backup", saved)
    await server.say(ALICE, "to be left")
    monkeypatch.setattr(backup, "Clock", lambda: fast)
    await succeeds("restore", saved, "--replace", "--from-now")
    if corrected:
        second = int(time.time())
        await until(lambda: server.name != "telegram" or int(time.time()) > second)  # its unit
        await server.say(ALICE, "new, before the start")
    else:
        bot.clock = fast
    await bot.start()
    await server.say(ALICE, "new, and live")
    await until(lambda: asked(bot, "and live"))
    seen = prompt(bot.model.requests[-1])
    assert ("before the start" in seen, "to be left" in seen) == (corrected, False)


@pytest.mark.parametrize("former", ["sqlite", "damaged", "postgres"])
async def test_no_job_task_or_turn_is_done_twice(idle_bot, saved, request, monkeypatch, former):
    if former == "postgres":
        request.getfixturevalue("on_postgres")
    bot, model, telegram = await idle_bot.start(), idle_bot.model, idle_bot.chat
    await create(bot, prompt="Order milk")
    await create(bot, name="later", schedule="in 3h", prompt="Order bread")
    await bot.ask(ALICE, "/board add Order eggs")
    await until(lambda: bot.db.value("SELECT state = 'done' FROM tasks"))

    async def held(_):
        await until(saved.exists)
        return "Done"

    model.script = held
    await bot.tell(BOB, "Order tea")
    await until(lambda: asked(bot, "Order tea"))
    await bot.db.execute("UPDATE tasks SET state = 'review', retry_at = 1e12")
    await succeeds("backup", saved)
    await bot.db.execute("UPDATE tasks SET state = 'done'")
    await ended(bot, 1)
    await bot.ask(ALICE, "Order jam")
    await until(lambda: not telegram.pending)
    await bot.stop()
    await succeeds("send", f"telegram:{telegram.dm(ALICE)}", "owed since")
    if former == "damaged":
        damage(bot.home)

    monkeypatch.setattr(backup, "Clock", lambda: bot.clock)
    before = len(model.requests)
    await succeeds("restore", saved, "--replace")
    monkeypatch.delenv("HERMES_DATABASE_URL", raising=False)
    await (await bot.start()).settled()
    assert not await bot.db.one("SELECT 1 FROM jobs WHERE next_at < $1", bot.clock.now())
    assert len(model.requests) == before
    received = "\n".join(telegram.texts(telegram.dm(ALICE)))
    assert "blocked task 1" in received
    outcome_unknown = former == "damaged"
    assert ("owed since" in received) != outcome_unknown
    assert ("skipped a run" in received, NOTICE in telegram.texts(telegram.dm(BOB))) == (
        outcome_unknown,
    ) * 2
    bot.clock.advance(2 * HOUR)
    await bot.hurry(lambda: asked(bot, "Order bread") and asked(bot, "Order milk") == 2)


@pytest.mark.parametrize("former", ["sqlite", "damaged", "postgres"])
async def test_nobody_who_was_revoked_is_back(
    idle_bot, telegram, saved, request, monkeypatch, former
):
    if former == "postgres":
        request.getfixturevalue("on_postgres")
    bot, home = await idle_bot.start(), idle_bot.home
    await bot.use(ALICE, "write_file", path="a", content="canary-alice")
    await bot.ask(BOB, "canary-bob")
    await succeeds("people", "promote", f"telegram:{telegram.user(4)}")
    owners, members = ([telegram.user(n) for n in each] for each in ((OWNER, 6), (2, 3, 4)))
    await bot.stop()
    write_settings(home, bot.model, telegram, owners=[f"telegram:{user}" for user in owners])
    await succeeds("backup", saved)
    await succeeds("profile", "delete", f"telegram-{telegram.user(ALICE)}", "--yes")
    await succeeds("people", "revoke", f"telegram:{telegram.user(BOB)}")
    await succeeds("people", "demote", f"telegram:{telegram.user(4)}")
    write_settings(home, bot.model, telegram, telegram={"allowed_users": members})
    if former == "damaged":
        damage(home)

    for _ in range(2):  # a restored home remembers it for the next time
        said = (await succeeds("restore", saved, "--replace")).out
        monkeypatch.delenv("HERMES_DATABASE_URL", raising=False)
        assert "Erased again" in said
        people = json.loads((await hermes("people", "list", "--json")).out)
        roles = {int(row["account"][-1]): row["role"] for row in people}
        assert roles == {
            1: "owner",
            2: "member",
            3: "revoked",
            4: "member",
            5: "revoked",
            6: "revoked",
        }
    for aside in home.root.glob("before-restore-*"):
        shutil.rmtree(aside)
    assert b"canary-alice" not in everything_in(home) and b"canary-bob" in everything_in(home)


async def test_a_home_that_is_not_the_backups_erases_and_revokes_nobody(bot, saved):
    await bot.use(OWNER, "write_file", path="a", content="kept")
    await bot.stop()
    await succeeds("backup", saved)
    shutil.rmtree(bot.home.root)
    bot.home.create()
    await bot.start(telegram={"allowed_users": []})
    await bot.stop()
    await succeeds("profile", "delete", "default", "--yes")
    await succeeds("restore", saved, "--replace")
    assert (bot.home.profiles / "default/workspace/a").read_text() == "kept"
    assert "revoked" not in (await hermes("people")).out


async def test_what_the_first_release_stored_is_brought_up_to_date(backend, home):
    url = validated({}).cluster.database_url
    scripts = schema.numbered(schema.MIGRATIONS.glob("*.sql"))
    async with schema.connect_postgres(url) if url else connect(home.database) as db:
        async with db.transaction() as tx:
            await schema.apply(tx, {n: path for n, path in scripts.items() if n <= 15})
            await tx.execute("INSERT INTO horizons VALUES ('', 1800000000.25)")
            for profile, zone in (("a", "Etc/GMT+3"), ("b", "Europe/Oslo")):
                await tx.execute("INSERT INTO job_files VALUES ($1, 'read', '')", profile)
                await tx.execute(
                    "INSERT INTO jobs (profile, job, definition, schedule) VALUES ($1, '', '', $2)",
                    profile,
                    json.dumps([zone, "0 9 * * *", 0, 0]),
                )
        await schema.migrate(db, scripts.values())
        cutoff = await RestoreCutoff.load(db)
        assert (cutoff.at, cutoff.from_now) == (1800000000.25, True)
        assert cutoff.corrected_time(1700000000) == 1700000000
        rows = await db.all("SELECT profile FROM job_files WHERE stamp = 'read'")
        assert [row[0] for row in rows] == ["b"]
