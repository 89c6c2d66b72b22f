"""Connecting to Discord, and catching up on what was missed."""

import asyncio
import contextlib

import pytest

from adapters.base import Degraded, Misconfigured, Unavailable
from adapters.discord import connection
from adapters.discord.platform import Discord
from profiles.people.identity import Address
from profiles.settings.platforms import DiscordSettings
from tests.adapters.host import RecordingHost, listening
from tests.clocks import InstantClock, MovableClock
from tests.standins.chat import Shown
from tests.standins.discord import BOT, BOT_ROLE, GUILD, DiscordServer
from tests.waiting import until


@pytest.fixture
async def server():
    async with DiscordServer() as server:
        yield server


@pytest.fixture
def host():
    return RecordingHost()


@contextlib.asynccontextmanager
async def adapter(server, clock=None):
    discord = Discord(DiscordSettings(**server.settings()), clock or InstantClock())
    try:
        yield discord
    finally:
        await discord.close()


@contextlib.asynccontextmanager
async def running(server, host, clock=None):
    """A new adapter, as after a restart of the process."""
    server.listening.clear()
    async with adapter(server, clock) as discord, listening(discord, host) as task:
        await until(lambda: server.listening.is_set() or task.done())
        yield task


def texts(host, chat=None):
    return [event.text for event in host.events if chat in (None, event.address.chat)]


async def heard(host, text):
    await until(lambda: text in texts(host))


async def test_a_first_start_leaves_old_history_alone(server):
    host = RecordingHost(people=[server.user(1)])
    await server.say(1, "old")
    await server.say(1, "old", chat=server.group(1), mention=True)
    await asyncio.sleep(0.002)  # ids tell the time to a millisecond
    async with running(server, host):
        await server.say(1, "new")
        await server.say(1, "newer", chat=server.group(1))
        await heard(host, "new")
        await heard(host, "newer")
    assert sorted(texts(host)) == ["new", "newer"]


async def test_a_long_gap_arrives_once_in_order_and_before_live_messages(server, host):
    async with running(server, host):
        await server.say(1, "first")
        await heard(host, "first")
    missed = [f"missed {number}" for number in range(230)]
    for text in missed:
        await server.say(1, text)
    for restart in range(3):
        async with running(server, host):
            await server.say(1, f"live {restart}")
            await heard(host, f"live {restart}")
    assert texts(host) == ["first", *missed, "live 0", "live 1", "live 2"]


async def test_catch_up_finds_channels_and_old_new_and_archived_threads(server, host):
    group = server.group(1)
    async with running(server, host):
        used = await server.open_thread(group, await server.say(1, "opening", chat=group))
        private = await server.open_thread(group, "", private=True)
        await server.say(1, "before", thread=used)
        await heard(host, "before")
    new = await server.open_thread(group, await server.say(1, "in the channel", chat=group))
    for thread in (used, private, new):
        await server.say(1, f"in {thread}", thread=thread)
    await server.say(1, "never used", chat=server.group(2), mention=True)
    server.archive(used)
    server.archive(private)
    for number in range(220):  # which push those two off their archives' first pages
        server.archive(await server.open_thread(group, "", private=number % 2))
    host.events.clear()
    async with running(server, host):
        await until(lambda: len(host.events) >= 5)
    assert {event.text: event.address for event in host.events} == {
        "in the channel": Address("discord", group),
        "never used": Address("discord", server.group(2)),
        **{f"in {thread}": Address("discord", group, thread) for thread in (used, private, new)},
    }


async def test_unknown_dms_are_opened_gently_and_after_the_known_ones(server, host):
    async with running(server, host):
        await server.say(20, "hello")
        await heard(host, "hello")
    await server.say(20, "known")
    await server.say(12, "unknown")
    host._people = ["5", *(server.user(number) for number in range(1, 21))]  # "5" is nobody
    clock = InstantClock()
    async with running(server, host, clock):
        await until(lambda: server.calls.count(("POST users/@me/channels", "")) == 20)
    assert texts(host) == ["hello", "known", "unknown"]
    assert len(clock.slept) == 15


async def test_a_failed_commit_skips_nothing(server, host):
    commit = host.receive

    async def fail_on_second(events, cursors=None):
        if [event.text for event in events] == ["two"]:
            await until(lambda: len(server.history) == 3)
            await asyncio.sleep(0.02)  # for the third to queue behind this one
            raise OSError("disk full")
        await commit(events, cursors)

    host.receive = fail_on_second
    with pytest.raises(OSError, match="disk full"):
        async with running(server, host) as task:
            await server.say(1, "one")
            await heard(host, "one")
            await server.say(1, "two")
            await server.say(1, "three")
            await task
    host.receive = commit
    async with running(server, host):
        await heard(host, "three")
    assert texts(host) == ["one", "two", "three"]


async def test_unreadable_channels_hold_up_no_other(server, host):
    groups = [server.group(number) for number in (1, 2, 3)]
    async with running(server, host):
        for group in groups:
            await server.say(1, "hello", chat=group)
        await until(lambda: len(host.events) == 3)
    for group in groups:
        await server.say(1, f"missed {group}", chat=group)
    server.broken.add(groups[0])
    server.hidden.add(groups[1])
    async with running(server, host):
        await heard(host, f"missed {groups[2]}")
        await server.say(1, "live", chat=groups[0])
        await until(lambda: server.calls.count(("GET channels/messages", groups[0])) > 4)
        assert texts(host, groups[0]) == ["hello"]
        server.broken.clear()
        await heard(host, "live")
    assert texts(host, groups[0]) == ["hello", f"missed {groups[0]}", "live"]
    [warning] = host.warnings
    assert "group2" in warning
    assert "Read Message History" in warning


async def test_an_unfinished_catch_up_is_finished_after_the_next_restart(server, host, monkeypatch):
    monkeypatch.setattr("adapters.discord.backfill.DISORDER_SECONDS", 0)
    async with running(server, host):
        pass
    await server.say(1, "missed", chat=server.group(1))
    await asyncio.sleep(0.002)
    server.broken.add(server.group(1))
    async with running(server, host, MovableClock()):
        await server.say(1, "elsewhere")
        await heard(host, "elsewhere")
    server.broken.clear()
    async with running(server, host):
        await heard(host, "missed")


async def test_a_server_joined_later_brings_no_history(server, host):
    async with running(server, host):
        pass
    await server.say(1, "before the bot came", chat=server.group(1))
    await asyncio.sleep(0.002)
    server.joined_at = DiscordServer().joined_at
    async with running(server, host):
        await server.say(1, "welcome", chat=server.group(1))
        await heard(host, "welcome")
    assert texts(host) == ["welcome"]


async def test_a_message_of_unknown_shape_does_not_block_its_channel(server, host):
    async with running(server, host):
        pass
    server.history[await server.say(1, "odd")]["sticker_items"] = [{}]
    async with running(server, host):
        await server.say(1, "next")
        await heard(host, "next")


async def test_a_dropped_socket_is_resumed_without_a_login(server, host):
    async with running(server, host):
        await server.say(1, "one")
        await heard(host, "one")
        await server.drop_sockets()
        await server.say(1, "two")
        await heard(host, "two")
    assert texts(host) == ["one", "two"]
    assert (server.identifies, server.resumes) == (1, 1)


async def test_a_refused_resume_ends_in_a_fresh_login(server, host):
    server.refuses_resume = True
    with pytest.raises(Unavailable):
        async with running(server, host) as task:
            await until(lambda: host.heartbeats)
            await server.drop_sockets()
            await server.say(1, "meanwhile", chat=server.group(1))
            await task
    async with running(server, host):
        await heard(host, "meanwhile")
    assert (server.identifies, server.resumes) == (2, 1)


async def test_each_heartbeat_is_a_sign_of_life(server, host):
    server.heartbeat_ms = 10
    async with running(server, host):
        await until(lambda: host.heartbeats > 3)


@pytest.mark.parametrize(
    ("switch", "value", "error", "words"),
    [
        ("token_valid", False, Misconfigured, "DISCORD_BOT_TOKEN"),
        ("content_intent", False, Misconfigured, "Message Content Intent"),
        ("down", True, Unavailable, "502"),
        ("logins_left", 3, Degraded, "same token"),
    ],
)
async def test_a_failure_to_connect_names_its_cause(server, host, switch, value, error, words):
    setattr(server, switch, value)
    async with adapter(server) as discord:
        with pytest.raises(error, match=words):
            await discord.listen(host)
    assert host.heartbeats == 0


async def test_a_token_that_is_reset_while_connected(server, host):
    with pytest.raises(Misconfigured, match="DISCORD_BOT_TOKEN"):
        async with running(server, host) as task:
            await server.drop_sockets(4004)
            await task


async def test_quick_restarts_connect_at_once_and_a_loop_stays_off_the_network(server, host):
    for _ in range(connection.BURST):
        async with running(server, host):
            pass
    assert server.identifies == connection.BURST
    server.down = True  # touching it would raise Unavailable
    async with adapter(server) as discord:
        with pytest.raises(Degraded):
            await discord.listen(host)


async def test_a_day_of_crashes_stays_within_the_daily_logins(host):
    clock, spent = MovableClock(), 0
    for _ in range(86_400 // 10):
        with contextlib.suppress(Degraded):
            await connection.LoginBudget(host, clock).check()
            await connection.LoginBudget(host, clock).spend()
            spent += 1
        clock.advance(10)
    assert 700 < spent < 750
    clock.advance(-86_400)
    await connection.LoginBudget(host, clock).check()  # a clock that is set back locks nobody out


async def test_commands_are_registered_only_when_they_change(server, host):
    def digest():
        return host._cursors.get(f"{BOT}:commands")

    host.commands = {"help": "x" * 200}
    async with running(server, host):
        first = await until(digest)
    async with running(server, host):
        await server.say(1, "hello")
        await heard(host, "hello")
    host.commands = {"new": "", "Not Valid": "Can only be typed"}
    async with running(server, host):
        await until(lambda: digest() != first)
    assert server.menu == ["new"]
    assert server.calls.count(("PUT applications/commands", "")) == 2


async def test_commands_and_presses_are_committed_and_then_acknowledged(server, host):
    commit, acknowledged_at_commit = host.receive, []

    async def note(events, cursors=None):
        acknowledged_at_commit.extend(len(server.acknowledged) for _ in events)
        await commit(events, cursors)

    host.receive = note
    group = server.group(1)
    thread = await server.open_thread(group, "")
    async with running(server, host):
        await server.command(1, "/help me now")
        await until(lambda: server.acknowledged)
        await server.press(2, Shown("1", group, "", thread, buttons={"Yes": "/approve 7"}), "Yes")
        await until(lambda: len(server.acknowledged) == 2)
    assert acknowledged_at_commit == [0, 1]
    assert [(e.text, e.address, e.sender.name, e.addressed, e.private) for e in host.events] == [
        ("/help me now", Address("discord", server.dm(1)), "User1", True, True),
        ("/approve 7", Address("discord", group, thread), "User2", True, False),
    ]


async def test_only_thumbs_are_reactions(server, host):
    answer = Shown("5", server.group(1), "")
    async with running(server, host):
        await server.react(1, answer, 1, emoji="🎉")
        await server.react(1, answer, 1, emoji="👍🏽")
        await server.react(1, answer, 1, remove=True)
        await server.react(1, Shown("6", server.dm(1), ""), -1)
        await until(lambda: len(host.events) == 3)
    assert [(e.chat, e.message_id, e.thumb, e.removed) for e in host.events] == [
        (server.group(1), "5", 1, False),
        (server.group(1), "5", 1, True),
        (server.dm(1), "6", -1, False),
    ]


async def test_a_thread_that_was_archived_at_login_is_looked_up(server, host):
    thread = await server.open_thread(server.group(1), "")
    server.archive(thread)
    async with running(server, host):
        team = {"id": "702", "name": "team"}
        await server.dispatch("GUILD_ROLE_CREATE", {"guild_id": GUILD, "role": team})
        await server.say(1, f"<@&{BOT_ROLE}> ask <@&702>", thread=thread)
        await heard(host, "ask @team")
    [message] = host.events
    assert message.address == Address("discord", server.group(1), thread)
    assert message.in_thread
    assert message.addressed
