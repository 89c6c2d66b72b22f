"""Platforms of the program's own."""

import asyncio
import re
import signal
import sys
from types import SimpleNamespace

import pytest

from hermes import HermesAgent, HermesError
from hermes.platforms import BasePlatform, Message
from hermes.testing import FakePlatform, ScriptedModel, tool_call
from hermes.tools import Context, tool
from tests.commands import hermes as command
from tests.waiting import until


def echo_history(messages):
    return " ".join(m["content"].split()[-1] for m in messages if m["role"] == "user")


class Queued(BasePlatform):
    name = "own"

    def __init__(self):  # without calling the base's, as people do
        self.sent = []

    def send_reply(self, user_id, content):
        self.sent.append((user_id, content))


class Plain(Queued):
    handled = 0

    def on_message(self, message):
        self.handled += 1
        self.send_reply(message.from_user, self.answer(message.text))

    def answer(self, text):
        return self.agent.run(text)


class BlockingItsLoop(Plain):
    async def on_message(self, message):
        super().on_message(message)


class SendingAsync(Plain):
    async def send_reply(self, user_id, content):
        self.sent.append((user_id, content))


class AllAsync(SendingAsync):
    async def on_message(self, message):
        self.handled += 1
        await self.send_reply(message.from_user, await self.agent.arun(message.text))


def connect(platform, *replies, members=("ann", "bob"), **options):
    hermes = HermesAgent(model_provider=ScriptedModel(*replies or [echo_history]), **options)
    hermes.register_platform(platform, allowed_users=members)
    return hermes


@pytest.mark.parametrize("kind", [Queued, Plain, BlockingItsLoop, SendingAsync, AllAsync])
async def test_each_sender_has_their_own_history_and_strangers_are_paired(kind):
    platform = kind()
    async with connect(platform):
        for number in (1, 2):
            for user in ("ann", "bob"):
                await platform.areceive(Message(from_user=user, text=f"{user}{number}"))
            await until(lambda: len(platform.sent) == 2 * number)  # noqa: B023
        platform.receive(SimpleNamespace(from_user=7, text="hello"))
    answers = [("ann", "ann1"), ("ann", "ann1 ann2"), ("bob", "bob1"), ("bob", "bob1 bob2")]
    assert sorted(platform.sent[:4]) == answers
    assert platform.sent[4][0] == "7"
    assert "pairing code" in platform.sent[4][1]
    assert getattr(platform, "handled", 4) == 4


def test_ids_that_look_alike_share_nothing(home):
    users = ["Ann", "ann", "a.b", "a_b", "@ann:example.org", "@ann%3Aexample.org", "é" * 90]
    platform = FakePlatform()
    with connect(platform, members=users):
        for number, user in enumerate(users):
            assert platform.say(user, f"word{number}") == f"word{number}"
    assert len(list(home.profiles.glob("fake-*"))) == len(users)


async def test_rights_pairing_and_revoking():
    @tool(owners_only=True)
    def vault(context: Context):
        """Open the vault."""
        return f"opened for {context.person}"

    def reply(messages):
        result = re.search('"content": "(.*)"', messages[-1]["content"])
        return result[1] if result else tool_call("vault")

    platform = FakePlatform()
    hermes = connect(platform, reply, settings={"owners": "fake:boss"})
    hermes.register_tool(vault)
    with hermes:
        assert platform.say("boss", "Open") == "opened for default"
        code = re.search("`(.*?)`", platform.say("eve", "Hello"))[1]
        await until(lambda: any(user == "boss" and code in text for user, text in platform.sent))
        assert (await command("people", "approve", code)).code == 0
        assert "no tool named vault" in platform.say("eve", "Open")
        assert "fake:eve" in (await command("people", "list")).out
        assert (await command("people", "revoke", "fake:eve")).code == 0
        assert platform.say("eve", "Open") == ""


async def test_an_approval_passes_a_waiting_on_message():
    pay = tool(name="pay", description="Pay", needs_approval=True)(lambda: "paid")
    platform = Plain()
    hermes = connect(platform, tool_call("pay"), "It is paid.")
    hermes.register_tool(pay)
    async with hermes:
        platform.receive(Message(from_user="ann", text="Pay"))
        await until(lambda: platform.sent)
        assert "May I run `pay`" in platform.sent[0][1]
        platform.receive(Message(from_user="ann", text="/approve"))
    assert ("ann", "It is paid.") in platform.sent


@pytest.mark.slow
async def test_an_answer_outlasts_an_outage_and_a_restart(monkeypatch):
    monkeypatch.setattr("hermes.api.agent.log_as_service", lambda *_: None)  # or it would stay

    class Down(Queued):
        def send_reply(self, user_id, content):
            self.sent.append(content)
            raise ConnectionRefusedError

    down, up = Down(), Queued()
    message = Message(from_user="ann", text="one", id="1")
    serving = asyncio.create_task(connect(down).aserve())
    await until(lambda: _accepted(down, message))
    await until(lambda: down.sent)
    serving.cancel()
    await asyncio.wait([serving])
    async with connect(up):
        await up.areceive(message)
    assert up.sent == [("ann", "one")]


async def _accepted(platform, message):
    try:
        await platform.areceive(message)
    except HermesError:
        return False
    return True


def test_misuse_is_explained():
    platform, message = Plain(), Message(from_user="ann", text="hello")
    with pytest.raises(HermesError, match="register_platform"):
        platform.on_message(message)
    hermes = connect(platform)
    with pytest.raises(HermesError, match="only within `on_message`"):
        platform.answer("As whom?")
    with pytest.raises(HermesError, match="with agent"):
        platform.receive(message)
    with pytest.raises(HermesError, match="from_user"):
        platform.on_message("hello")
    with pytest.raises(HermesError, match="not one of telegram"):
        hermes.register_platform(type("TelegramPlatform", (Queued,), {"name": ""})())


SERVING = """
from hermes import HermesAgent
from hermes.platforms import BasePlatform, Message
from hermes.testing import ScriptedModel

class Lines(BasePlatform):
    def listen(self):
        self.receive(Message(from_user="ann", text="Hello"))
    def send_reply(self, user_id, content):
        print(content, flush=True)
    def close(self):
        print("closed")

hermes = HermesAgent(model_provider=ScriptedModel("Hi."), settings={"owners": "lines:ann"})
hermes.register_platform(Lines())
hermes.serve()
"""


async def test_a_program_serves_until_it_is_told_to_stop():
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", SERVING, stdout=pipe)
    try:
        assert await process.stdout.readline() == b"Hi.\n"
        assert (await command("chat", "-q", "Hello")).out == "Hi.\n"
    finally:
        process.send_signal(signal.SIGTERM)
    assert await process.stdout.read() == b"closed\n"
    assert await process.wait() == 0
    assert "delivered" in (await command("logs", "inbox:1")).out
