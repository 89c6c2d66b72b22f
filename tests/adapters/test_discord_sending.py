"""Discord's HTTP side: sends and their outcomes, history, and files."""

import asyncio
import time
from dataclasses import replace

import pytest

from adapters.base import (
    Acknowledged,
    Misconfigured,
    Outgoing,
    Part,
    Quote,
    Rejected,
    RetryLater,
    Unavailable,
    Unknown,
)
from adapters.discord.platform import Discord
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.content import Button, File
from profiles.people.identity import Address
from profiles.settings.platforms import DiscordSettings
from tests.adapters.host import RecordingHost, listening
from tests.standins.chat import Upload
from tests.standins.discord import DiscordServer
from tests.waiting import until


@pytest.fixture
async def server():
    async with DiscordServer() as server:
        yield server


@pytest.fixture
async def discord(server):
    discord = Discord(DiscordSettings(**server.settings()), Clock())
    yield discord
    await discord.close()


def outgoing(chat, text="hello", key="key", thread="", **fields):
    return Outgoing(key=key, address=Address("discord", chat, thread), part=Part(text), **fields)


def drop_at(server, where):
    async def fault(stage, text):
        return stage == where

    server.fault = fault


async def received(discord, server, **said):
    host = RecordingHost()
    async with listening(discord, host):
        await server.listening.wait()
        await server.say(1, "look", **said)
        return (await until(lambda: host.events))[-1]


async def test_sends_previews_and_edits_neither_ping_nor_embed(server, discord):
    text, group = "@everyone <@900> https://example.com", server.group(1)
    question = await server.say(1, "why?", chat=group)
    message = outgoing(group, text, private=False, reply_to=question)
    await discord.send(message)
    preview = await discord.post_preview(message.address, Part(text))
    await discord.edit(message.address, preview.message_id, Part(text + "!"))
    assert [(m.pings, m.reply_to) for m in server.shown.values()] == [
        (False, question),
        (False, ""),
    ]
    assert [body["flags"] for body in server.bodies] == [4, 4 | 4096, 4]
    for _ in range(2):
        assert await discord.delete(message.address, preview.message_id) == preview
    assert server.texts(group) == [text]


async def test_a_reply_reference_is_for_groups_and_never_fatal(server, discord):
    group = server.group(1)
    await discord.send(outgoing(server.dm(1), reply_to=await server.say(1, "hi")))
    await discord.send(outgoing(group, key="deleted", private=False, reply_to="123"))
    server.refusals = [(403, 160002)]
    question = await server.say(1, "hi", chat=group)
    await discord.send(outgoing(group, key="barred", private=False, reply_to=question))
    assert [message.reply_to for message in server.shown.values()] == ["", "", ""]


async def test_buttons_and_files_fit_the_limits(server, discord):
    buttons = (Button("😀" * 60, "/same"), *(Button(f"b{n}", "/same") for n in range(6)))
    await discord.send(outgoing(server.dm(1), buttons=buttons))
    await discord.send(outgoing(server.dm(1), "", "file", file=File("résumé 1.txt", b"\0data")))
    asked, attached = server.shown.values()
    assert [value.strip() for value in asked.buttons.values()] == ["/same"] * 7
    assert attached.files == {"résumé 1.txt": b"\0data"}


async def test_a_repeat_of_a_key_is_the_same_message_even_if_deleted(server, discord):
    message = outgoing(server.dm(1), key="a key that is much longer than a nonce may be")
    first = await discord.send(message)
    assert await discord.send(message) == first
    await discord.delete(message.address, first.message_id)
    assert isinstance(await discord.send(message), Acknowledged)
    assert not server.shown


@pytest.mark.parametrize(
    ("status", "code", "kind", "chat_gone"),
    [
        (404, 10003, Rejected, True),
        (403, 50007, Rejected, True),
        (403, 50013, Rejected, True),
        (400, 200000, Rejected, False),
        (413, 40005, Rejected, False),
        (401, 0, RetryLater, False),
        (403, 0, RetryLater, False),
        (500, 0, Unknown, False),
        (502, 0, Unknown, False),
    ],
)
async def test_one_attempt_and_its_outcome(server, discord, status, code, kind, chat_gone):
    server.refusals = [(status, code)]
    outcome = await discord.send(outgoing(server.dm(1)))
    assert (type(outcome), getattr(outcome, "chat_gone", False)) == (kind, chat_gone)
    assert server.calls.count(("POST channels/messages", server.dm(1))) == 1


async def test_a_lost_thread_or_a_barred_file_does_not_condemn_the_chat(server, discord):
    assert not (await discord.send(outgoing(server.group(1), thread="55"))).chat_gone
    server.refusals = [(403, 50013)]
    assert not (await discord.send(outgoing(server.group(1), file=File("a", b"a")))).chat_gone


@pytest.mark.parametrize("seconds", [2, 900])
async def test_a_rate_limit_is_reported_rather_than_slept_on(server, discord, seconds):
    server.retry_after[server.dm(1)] = seconds
    assert (await discord.send(outgoing(server.dm(1)))).after == seconds
    assert not server.shown


async def test_an_outage_before_the_first_call_is_certain_and_passes(server, discord):
    server.down = True
    assert isinstance(await discord.send(outgoing(server.dm(1))), RetryLater)
    assert not await discord.is_up()
    assert await discord.typing(Address("discord", server.dm(1))) is None
    server.down = False
    assert await discord.is_up()
    assert isinstance(await discord.send(outgoing(server.dm(1))), Acknowledged)


async def test_a_refused_connection_is_certain():
    async with DiscordServer() as server:
        discord = Discord(DiscordSettings(**server.settings()), Clock())
    assert isinstance(await discord.send(outgoing(server.dm(1))), RetryLater)
    with pytest.raises(Unavailable, match="Cannot connect"):
        await discord.listen(RecordingHost())


async def test_stopping_to_listen_leaves_a_send_in_flight_alone(server, discord):
    arrived, release = asyncio.Event(), asyncio.Event()

    async def hold(stage, text):
        arrived.set()
        await release.wait()

    server.fault = hold
    async with listening(discord, RecordingHost()):
        await server.listening.wait()
        sending = asyncio.create_task(discord.send(outgoing(server.dm(1))))
        await arrived.wait()
    release.set()
    assert isinstance(await sending, Acknowledged)


async def test_find_tells_a_send_from_its_twin(server, discord):
    since, chat = time.time(), server.dm(1)
    first = await discord.send(outgoing(chat, "same\n", "first"))
    second = outgoing(chat, "same\n", "second")
    await server.say(1, "same")
    await discord.post_preview(second.address, Part("same ▌"))
    drop_at(server, "before")
    assert isinstance(await discord.send(second), Unknown)
    assert await discord.find(second, since, first.message_id) is None
    assert await discord.find(second, since + 60, "") is None
    for _ in range(120):
        await server.say(1, "chatter")
    drop_at(server, "after")
    assert isinstance(await discord.send(replace(second, possible_repeat=True)), Unknown)
    assert await discord.find(second, since, first.message_id) == Acknowledged([*server.shown][-1])


async def test_find_compares_files_and_the_question(server, discord):
    since, group = time.time(), server.group(1)
    question = await server.say(1, "why?", chat=group)
    sent = outgoing(group, "", private=False, reply_to=question, file=File("a.txt", b"abc"))
    landed = await discord.send(sent)
    assert await discord.find(sent, since, "") == landed
    assert await discord.find(replace(sent, file=File("a.txt", b"abcd")), since, "") is None
    assert await discord.find(replace(sent, reply_to="7"), since, "") is None
    server.hidden.add(group)
    with pytest.raises(Misconfigured, match="Read Message History"):
        await discord.find(sent, since, "")
    server.down = True
    with pytest.raises(Unavailable):
        await discord.find(sent, since, "")


async def test_an_attachment_outlives_its_link(server, discord):
    message = await received(discord, server, files=[Upload("v.ogg", b"ogg", "audio/ogg", True)])
    [voice] = message.attachments
    assert (voice.name, voice.media_type, voice.size, voice.voice) == (
        "v.ogg",
        "audio/ogg",
        3,
        True,
    )
    server.link_age += 1
    assert await discord.download(voice) == b"ogg"
    with pytest.raises(HermesError, match="25 MiB"):
        await discord.download(replace(voice, size=2**30))
    del server.history[message.id]
    with pytest.raises(HermesError, match="was deleted"):
        await discord.download(voice)
    server.down = True
    with pytest.raises(Unavailable):
        await discord.download(voice)


async def test_earlier_gives_the_opening_and_the_latest(server, discord):
    group = server.group(1)
    thread = await server.open_thread(group, await server.say(2, "opening", chat=group))
    for text in "abc":
        await server.say(3, text, thread=thread)
    await asyncio.sleep(0.002)  # ids tell the time to a millisecond
    message = await received(discord, server, thread=thread)
    opening, *rest = [Quote("User2", "opening"), *(Quote("User3", text) for text in "abc")]
    assert await discord.earlier(message, 2) == [opening, *rest[1:]]
    assert await discord.earlier(message, 500) == [opening, *rest]


async def test_a_call_cancelled_at_any_point_leaves_its_route_usable(discord):
    for steps in range(40):
        assert await discord.is_up()
        call = asyncio.create_task(discord.is_up())
        for _ in range(steps):
            await asyncio.sleep(0)
        call.cancel()
        await asyncio.wait([call])
