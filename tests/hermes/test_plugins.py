"""Plugins, from the home and from a package."""

import json
import os
import shutil
import sys

import pytest

from hermes import HermesAgent, HermesError
from hermes.testing import ScriptedModel, tool_call
from profiles.settings.load import load_settings
from tests.bot import ALICE, OWNER
from tests.commands import GatewayProcess, hermes
from tests.hermes.test_install import ROOT, run
from tests.plugins import install
from tests.waiting import until

PING = "def register(ctx):\n    ctx.register_command('ping', lambda: 'pong')\n"


async def states():
    rows = json.loads((await hermes("plugins", "list", "--json")).out)
    return {row["name"]: row["state"] for row in rows}


async def test_a_dropped_in_plugin_is_not_run_until_it_is_enabled(idle_bot, home):
    ran = home.root / "ran"
    install(home, "json/__init__", f"open({str(ran)!r}, 'w').close()\nfrom .inner import register")
    install(home, "json/inner", PING)
    bot = await idle_bot.start()
    assert "no command /ping" in await bot.ask(OWNER, "/ping")
    assert await states() == {"json": "disabled"}
    assert not ran.exists()
    assert "Did you mean json?" in (await hermes("plugins", "enable", "jsn")).err
    assert "Enabled json: /ping" in (await hermes("plugins", "enable", "json")).out
    await bot.restart(extensions={"plugins": load_settings(home).extensions.plugins})
    assert await bot.ask(ALICE, "/ping") == "pong"
    assert (await hermes("plugins", "disable", "json")).code == 0
    assert await states() == {"json": "disabled"}


async def test_broken_plugins_are_named_and_skipped(idle_bot, home, telegram):
    broken = {
        "syntax": "def register(",
        "empty": "",
        "leaves": "raise SystemExit(1)",
        "halfway": PING.replace("ping", "half") + "    1 / 0",
    }
    for name, code in (broken | {"good": PING, "taken": PING.replace("ping", "help")}).items():
        install(home, name, code)
    refused = await hermes("plugins", "enable", "halfway")
    assert "ZeroDivisionError" in refused.err
    assert "halfway.py, line 3" in refused.err
    names = [*broken, "gone", "taken", "good"]
    bot = await idle_bot.start(extensions={"plugins": names}, grants={"withheld_commands": "half"})
    await bot.settled()
    await until(lambda: telegram.shown)
    notice = "".join(message.text for message in telegram.shown.values())
    assert [name for name in names if f"plugin {name} " in notice] == names[:-1]
    assert await bot.ask(OWNER, "/ping") == "pong"
    assert "no command /half" in await bot.ask(OWNER, "/half")
    assert [name for name, state in (await states()).items() if state != "broken"] == [
        "good",
        "taken",
    ]
    assert "The plugin syntax was skipped" in (await hermes("doctor", "--offline")).out
    assert (await hermes("plugins", "disable", "gone")).code == 0


EVERYTHING = """
import asyncio, pathlib
from hermes.models import BaseModelProvider
from hermes.platforms import BasePlatform, Message

class Acme(BaseModelProvider):
    def complete(self, messages, **kwargs):
        return f"{self.model} has the key {self.api_key}, of {len(self.api_key)} letters"

class Spool(BasePlatform):
    tries = 0
    async def listen(self):
        self.tries += 1
        if self.tries == 1:
            raise OSError("not yet")
        await self.areceive(Message(from_user="@ann:example.org", text="Hello", id="1"))
        await asyncio.Event().wait()
    def send_reply(self, user_id, content):
        with open(self.path, "a") as file:
            print(user_id, content, file=file)

def register(ctx):
    ctx.register_provider("acme", Acme)
    ctx.register_platform(Spool(path=ctx.config["spool"]))
    ctx.register_secret_source("vault", {"llm": ctx.config["token"] * 2}.get)
"""
CONFIG = """
model: {name: big, provider: acme, api_key: "${vault:llm}"}
owners: spool:@ann:example.org
extensions:
  options:
    all: {spool: SPOOL}
  secrets:
    all: {token: "${file:token}"}
  platforms:
    spool: {}
"""


async def test_a_secret_source_a_provider_and_a_platform_in_a_real_gateway(home):
    spool = home.root / "spool"
    install(home, "all", EVERYTHING)
    (home.root / "token").write_text("0123456789")
    home.config.write_text(CONFIG.replace("SPOOL", str(spool)))
    assert (await hermes("config", "check")).code == 1
    assert "provider acme, secrets vault" in (await hermes("plugins", "enable", "all")).out
    assert "0123456789" not in (await hermes("config", "get")).out
    assert "nothing was changed" in (await hermes("plugins", "disable", "all")).err
    assert "FAULT" not in (await hermes("doctor")).out
    async with GatewayProcess(home) as gateway:
        await gateway.start(words=())
        await until(lambda: spool.exists() and spool.read_text())
        assert (await hermes("send", "spool:bob", "Hi")).code == 0
        await until(lambda: "bob Hi" in spool.read_text())
        assert "spool: connected" in (await hermes("gateway", "status")).out
    assert spool.read_text().startswith("@ann:example.org big has the key [redacted], of 20")


def test_what_no_plugin_offers_is_named(home):
    install(home, "ping", PING)
    install(home, "vault", "import hvac_missing")
    home.config.write_text("model: {name: big, provider: acme}\nextensions: {plugins: ping}")
    with pytest.raises(HermesError, match="has the provider acme"):
        HermesAgent().run("Hello")
    home.config.write_text("model: {api_key: '${vault:a}'}\nextensions: {plugins: [ping, vault]}")
    with pytest.raises(HermesError, match=r"line 1.*the plugin vault is broken.*hvac_missing"):
        load_settings(home)


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
async def test_the_example_plugin_installs_and_works(tmp_path, home, monkeypatch):
    source = shutil.copytree(ROOT / "examples/hermes-dice", tmp_path / "source")
    offline = ("--offline", "--no-build-isolation", "--no-deps", "--python", sys.executable)
    await run("uv", "pip", "install", *offline, "--target", tmp_path / "site", source)
    monkeypatch.syspath_prepend(os.fspath(tmp_path / "site"))
    assert await states() == {"dice": "disabled"}
    assert (await hermes("plugins", "enable", "dice")).code == 0
    assert (await hermes("config", "set", "extensions.options.dice.most_dice", "3")).code == 0
    assert "game-master" in (await hermes("skills", "list")).out

    rolls = [tool_call("roll_dice", count=count) for count in (3, 4)]
    model = ScriptedModel(*rolls, tool_call("skill_view", name="game-master"), "Done.")
    async with HermesAgent(model_provider=model) as agent:
        await agent.arun("Play")
        assert (await agent.arun("/roll 2d6")).count("+") == 1
    assert model.tool_results[0].count("+") == 2
    assert "at most 3 dice" in model.tool_results[1]
    assert "Never make a roll up" in model.requests[-1][-1]["content"]
