"""A profile never serves more readers than filled it, and whoever leaves a group is out of it."""

import json

import pytest

from adapters.discord.members import permissions
from profiles.people.audiences import CACHE_SECONDS
from tests.bot import ALICE, BOB, OWNER
from tests.commands import hermes
from tests.cron.jobs import ended
from tests.standins.discord import GUILD, VIEW_CHANNEL, DiscordServer
from tests.standins.model import Call
from tests.standins.slack import SlackServer
from tests.standins.telegram import TelegramServer
from tests.upgrades import without_audiences
from tests.waiting import until

SECRET = "surprise party"


def only_on(kind):
    return pytest.mark.parametrize("server", [kind], indirect=True, ids=[kind.name])


def typed(bot, command):
    return ("/" if bot.chat.name == "telegram" else "!") + command


def in_group(server, number=1, thread=""):
    return {"chat": server.group(number), "thread": thread, "mention": True}


async def share_secret(bot, where):
    saving = Call("memory", action="add", content=f"The {SECRET} is on Friday")
    bot.model.answers([saving, Call("write_file", path="guests.txt", content=SECRET)], "Noted.")
    await bot.ask(ALICE, f"{SECRET} on Friday", **where)


async def traces(bot, where):
    """The places in which someone who writes there finds the secret."""
    asked = ("/search Friday", "/sessions", "/memory", "/cron list")
    found = {each: await bot.ask(BOB, typed(bot, each[1:]), **where) for each in asked}
    found["file"] = await bot.use(BOB, "read_file", path="guests.txt", where=where)
    found["prompt"] = json.dumps(bot.model.requests[-1])
    return {place for place, text in found.items() if SECRET in text}


EVERYWHERE = {"/search Friday", "/sessions", "/memory", "file", "prompt"}


def remove(bot, user, place):
    bot.chat.removed.add((place, bot.chat.user(user)))
    bot.clock.advance(CACHE_SECONDS)


async def make_job(bot, where, deliver="origin", command="add"):
    bot.model.script = lambda _: "The digest"
    await bot.ask(ALICE, typed(bot, "timezone UTC"))
    made = await bot.ask(ALICE, typed(bot, f"cron {command} every 1h | The {SECRET} news"), **where)
    job = await bot.db.value("SELECT job FROM jobs")
    assert job, made
    edit = typed(bot, f"cron edit {job} deliver {deliver}")
    assert "Changed" in await bot.ask(ALICE, edit, **where)
    return job


async def send(bot, target):
    await bot.ask(ALICE, typed(bot, "new"))  # or a digest in the context would need an approval
    return await bot.use(ALICE, "send_message", target=target, message="Boo")


@only_on(DiscordServer)
async def test_a_private_thread_is_not_read_from_its_channel_or_another_thread(
    idle_gateway, server
):
    chat = server.group(1)
    bot = await idle_gateway.start(discord={"channels": {chat: {"profile": "team"}}})
    threads = [await server.open_thread(chat, "", private=True) for _ in range(2)]
    await share_secret(bot, in_group(server, thread=threads[0]))
    assert await traces(bot, in_group(server)) == set()
    assert await traces(bot, in_group(server, thread=threads[1])) == set()
    assert await traces(bot, in_group(server, thread=threads[0])) == EVERYWHERE


@only_on(DiscordServer)
async def test_what_a_private_thread_left_in_its_channels_profile_moves_out(
    backend, gateway, server
):
    bot, chat = gateway, server.group(1)
    hidden, public = [await server.open_thread(chat, "") for _ in range(2)]
    await share_secret(bot, in_group(server, thread=hidden))
    await make_job(bot, in_group(server, thread=hidden))
    saving = [Call("memory", action="add", content="Lunch is at noon")]
    bot.model.answers([*saving, Call("write_file", path="menu.txt", content="Soup")], "Noted.")
    await bot.ask(BOB, "lunch at noon", **in_group(server, thread=public))
    await bot.ask(BOB, "hello", **in_group(server))  # its prompt now has the thread's memory
    await bot.stop()
    server.channels[hidden]["type"] = 12  # so it was stored as earlier versions did
    await without_audiences(bot.home)

    await bot.start()
    here = in_group(server)
    assert await traces(bot, here) == set()
    assert "lunch at noon" in await bot.ask(BOB, "!search lunch", **here)
    assert "Lunch is at noon" in await bot.ask(BOB, "!memory", **here)
    assert "Soup" in await bot.use(BOB, "read_file", path="menu.txt", where=here)
    assert await traces(bot, in_group(server, thread=hidden)) == EVERYWHERE | {"/cron list"}
    bot.model.script = lambda _: "The digest"
    assert await ended(bot, 1) == ["ran"]
    assert [m.thread for m in server.shown.values() if m.text == "The digest"][-1] == hidden


async def test_a_private_group_that_is_made_public_starts_afresh_until_that_is_taken_back(
    gateway, server
):
    bot, chat, here = gateway, server.group(1), in_group(server)
    server.private.add(chat)
    await share_secret(bot, here)
    await make_job(bot, here, command="remind")

    server.private.clear()
    assert await ended(bot, 1) == ["failed"]
    assert "I have started afresh" in server.texts(chat)[-1]
    assert "More people can read" in server.texts(server.dm(ALICE))[-1]
    assert await traces(bot, here) == set()
    assert "no jobs" in await bot.ask(ALICE, "/cron", **here)

    server.private.add(chat)
    bot.clock.advance(CACHE_SECONDS)
    assert await traces(bot, here) == EVERYWHERE | {"/cron list"}


@only_on(SlackServer)
async def test_a_channel_that_is_shared_outside_loses_its_team_profile_until_reopened(
    backend, idle_gateway, server
):
    team = {server.group(n): {"profile": "team"} for n in (1, 2)}
    bot = await idle_gateway.start(slack={"channels": team})
    await share_secret(bot, in_group(server, 2))
    await bot.ask(BOB, "hello", **in_group(server))
    server.shared["C1"] = ["T2"]
    bot.clock.advance(CACHE_SECONDS)
    assert await traces(bot, in_group(server)) == set()
    assert await traces(bot, in_group(server, 2)) == EVERYWHERE

    assert "no earlier profile" in (await hermes("profile", "reopen", "slack:C2")).err
    assert "team again" in (await hermes("profile", "reopen", "slack:C1")).out
    bot.clock.advance(CACHE_SECONDS)
    assert SECRET in await bot.ask(BOB, "!memory", **in_group(server))
    server.shared["C1"].append("T3")
    bot.clock.advance(CACHE_SECONDS)
    assert SECRET not in await bot.ask(BOB, "!memory", **in_group(server))


@only_on(SlackServer)
async def test_a_group_dm_keeps_its_profile_when_someone_leaves_and_not_when_someone_joins(
    gateway, server
):
    bot, here = gateway, in_group(server)
    server.group_dms.add("C1")
    server.page_size = 50
    remove(bot, 150, "C1")
    await share_secret(bot, here)
    remove(bot, 5, "C1")
    assert SECRET in await bot.ask(BOB, "!memory", **here)
    server.removed.discard(("C1", "U150"))
    bot.clock.advance(CACHE_SECONDS)
    assert await traces(bot, here) == set()


@only_on(TelegramServer)
async def test_a_turn_that_was_cut_off_does_not_go_on_before_a_wider_audience(gateway, server):
    bot, chat = gateway, server.group(1)
    server.private.add(chat)
    await share_secret(bot, in_group(server))
    bot.model.answers(Call("read_file", path="guests.txt"), Call("terminal", command="sleep 60"))
    await bot.tell(BOB, "who comes?", **in_group(server))
    await until(lambda: bot.db.value("SELECT 1 FROM journal WHERE body LIKE '%sleep 60%'"))
    await bot.stop()
    server.private.clear()
    asked = len(bot.model.requests)
    await bot.start()
    await bot.settled()
    assert "Send it again" in server.texts(chat)[-1]
    assert len(bot.model.requests) == asked


async def test_a_removed_member_gets_no_digest_and_cannot_post(gateway, server):
    bot, chat, dm = gateway, server.group(1), server.dm(ALICE)
    job = await make_job(bot, in_group(server), deliver=f"{server.name}:{dm}")
    assert await ended(bot, 1) == ["ran"]
    assert "on its way" in await send(bot, f"{server.name}:{chat}")

    remove(bot, ALICE, chat)
    asked = len(bot.model.requests)
    assert await ended(bot, 2) == ["ran", "failed"]
    assert len(bot.model.requests) == asked
    assert server.texts(dm).count("The digest") == 1
    assert f"cron resume {job}" in server.texts(chat)[-1]
    assert "still in" in await send(bot, f"{server.name}:{chat}")
    assert chat not in await send(bot, "")
    creating = {"schedule": "every 1h", "text": "Boo", "deliver": [f"{server.name}:{chat}"]}
    assert "still in" in await bot.use(ALICE, "cronjob", action="create", **creating)
    assert sum("Boo" in text for text in server.texts(chat)) == 1

    server.removed.clear()
    assert "on its way" in await send(bot, f"{server.name}:{chat}")


@only_on(DiscordServer)
async def test_leaving_a_private_thread_or_the_server_counts_too(gateway, server):
    bot, chat = gateway, server.group(1)
    thread = await server.open_thread(chat, "", private=True)
    await bot.ask(ALICE, "hello", **in_group(server, thread=thread))
    assert "on its way" in await send(bot, f"discord:{chat}:{thread}")
    remove(bot, ALICE, thread)
    assert "still in" in await send(bot, f"discord:{chat}:{thread}")
    assert "on its way" in await send(bot, f"discord:{chat}")
    remove(bot, ALICE, GUILD)
    assert "still in" in await send(bot, f"discord:{chat}")


@pytest.mark.parametrize(
    ("roles", "user", "sees"),
    [
        ([], "a", False),
        (["in"], "a", True),
        (["in", "out"], "a", True),
        (["in"], "denied", False),
        (["admin"], "denied", True),
        ([], "owner", True),
    ],
)
def test_discords_overwrites_apply_in_its_order(roles, user, sees):
    granted = {"g": VIEW_CHANNEL, "in": 0, "out": 0, "admin": 8}
    guild = {"id": "g", "owner_id": "owner"}
    guild["roles"] = [{"id": role, "permissions": str(bits)} for role, bits in granted.items()]
    overwrites = [{"id": "in", "allow": VIEW_CHANNEL, "deny": 0}]
    overwrites += [{"id": who, "allow": 0, "deny": VIEW_CHANNEL} for who in ("denied", "out", "g")]
    channel = {"permission_overwrites": overwrites}
    assert permissions(guild, channel, user, roles).view_channel == sees


@only_on(SlackServer)
@pytest.mark.parametrize("leaves", [False, True])
async def test_during_an_outage_a_digest_and_a_message_wait(gateway, model, server, leaves):
    bot, slack = gateway, server
    await make_job(bot, in_group(slack), deliver="slack:D2")
    slack.errors["conversations.members"] = "service_unavailable"
    bot.clock.advance(CACHE_SECONDS)
    model.answers(Call("send_message", target="slack:C1", message="Boo"), "Done.")
    await bot.tell(ALICE, "say boo")
    await until(lambda: "Done." in slack.texts("D2"))
    model.script = lambda _: "The digest"
    bot.clock.advance(3600)
    checks = ("conversations.members", "C1")
    await bot.hurry(lambda: bot.db.value("SELECT 1 FROM job_runs WHERE state = 'open'"))
    before = slack.calls.count(checks)
    await bot.hurry(lambda: slack.calls.count(checks) > before + 3)
    assert "The digest" not in slack.texts("D2")
    assert "Boo" not in slack.texts("C1")[-1]

    slack.removed |= {("C1", "U2")} if leaves else set()
    slack.errors.clear()
    waiting = "SELECT COUNT(*) = 0 FROM outbox WHERE chat = 'C1' AND state = 'pending'"
    await bot.hurry(lambda: bot.db.value(waiting))
    assert await ended(bot, 1, after=0) == ["failed" if leaves else "ran"]
    assert any("The digest" in text for text in slack.texts("D2")) != leaves
    assert any("Boo" in text for text in slack.texts("C1")) != leaves
    noted = "SELECT 1 FROM messages WHERE run LIKE 'note:%' AND body LIKE '%Boo%'"
    assert bool(await bot.db.one(noted)) != leaves


@only_on(TelegramServer)
async def test_where_members_cannot_be_checked_only_the_groups_own_reports_go_on(gateway, server):
    bot, chat, dm = gateway, server.group(1), server.dm(ALICE)
    await bot.ask(OWNER, "hello")
    await make_job(bot, in_group(server), deliver=f"origin,telegram:{dm}")
    server.hides_members.add(chat)
    assert await ended(bot, 1) == ["ran"]
    assert server.texts(chat)[-1] == "The digest"
    assert "The digest" not in server.texts(dm)
    assert "still in" in await send(bot, f"telegram:{chat}")
    assert "Make the bot an administrator" in server.texts(server.dm(OWNER))[-1]


@only_on(TelegramServer)
async def test_a_clusters_worker_asks_the_platform_too(clustered, gateway, server):
    bot, chat = gateway, server.group(1)
    await bot.add_worker()
    await bot.ask(ALICE, "hello", **in_group(server))
    server.removed.add((chat, server.user(ALICE)))
    assert "still in" in await send(bot, f"telegram:{chat}")
