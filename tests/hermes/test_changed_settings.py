"""When a change to the settings takes effect, and what a broken one does."""

import asyncio

import pytest

from profiles.base.errors import HermesError
from tests.bot import ALICE, OWNER, write_settings
from tests.commands import hermes
from tests.waiting import until


@pytest.mark.parametrize(
    ("name", "text"),
    [("config.yaml", "grants:\n  tools: a\n withheld_tools: b"), (".env", "\n\nHERMES_MODLE=a")],
    ids=["config", "env"],
)
async def test_a_running_gateway_keeps_its_settings_and_the_next_start_is_refused(
    idle_bot, home, name, text
):
    bot = await idle_bot.start(approvals={"deny": ["write_file"]})
    (home.root / name).write_text(text)
    assert "You said" in await bot.ask(OWNER, "hello")
    assert "Error" in await bot.use(ALICE, "write_file", path="a", content="x")
    assert not list(home.profiles.glob("*/workspace/a"))
    assert (await hermes("gateway", "status")).code == 0
    await bot.stop()
    ran = await hermes("gateway", "run")
    assert (ran.code, f"{name}, line 3" in ran.err) == (1, True)


async def test_a_profiles_settings_count_at_once_and_never_fall_back(bot, model):
    profile = await bot.ctx.profiles.open("default")
    profile.config.write_text("readonly: true\n")
    assert "Error" in await bot.use(OWNER, "write_file", path="a", content="x")

    profile.config.write_text("readonly: true\n timezone: UTC\n")
    before = len(model.requests)
    assert "config.yaml, line 2" in await bot.ask(OWNER, "Write it now")
    assert len(model.requests) == before
    assert not (profile.workspace / "a").exists()

    profile.config.write_text("readonly: false\n")
    await bot.use(OWNER, "write_file", path="a", content="x")
    assert (profile.workspace / "a").exists()


async def test_a_turn_can_be_stopped_after_its_profiles_settings_broke(bot, model):
    model.script = lambda _: asyncio.Event().wait()
    await bot.tell(OWNER, "Think for ever")
    await until(lambda: model.requests)
    (bot.home.profiles / "default/config.yaml").write_text("readonly: true\n timezone: UTC\n")
    assert "Stopped." in await bot.ask(OWNER, "/stop")
    assert "config.yaml, line 2" in await bot.ask(OWNER, "Go on")


@pytest.mark.parametrize(
    "sections",
    [
        {"grants": {"withheld_tools": "termnal"}},
        {"boundaries": {"allowed_networks": "10.0.0.0/99"}},
        {"telegram": {"channels": {"-5": {"profile": "default"}}}},
        {"work": {"lanes": {"qa": {"model": "absent"}}}},
        {"budgets": {"turn_cost": 1}},
    ],
    ids=lambda sections: next(iter(sections)),
)
async def test_the_checks_find_whatever_stops_a_start(idle_bot, home, sections):
    write_settings(home, idle_bot.model, idle_bot.chat, **sections)
    check, doctor = await hermes("config", "check"), await hermes("doctor", "--offline")
    assert list(home.root.iterdir()) == [home.config]
    with pytest.raises(HermesError) as refusal:
        await idle_bot.start(**sections)
    assert (check.code, doctor.code) == (1, 1)
    assert str(refusal.value) in check.err
    assert str(refusal.value) in doctor.out
