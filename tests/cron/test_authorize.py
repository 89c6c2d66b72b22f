"""What a change to people, profiles or the job itself does to jobs and their runs."""

import json
import re
import shutil

from tests.bot import ALICE, BOB, OWNER
from tests.commands import hermes
from tests.cron.jobs import (
    HOUR,
    create,
    ended,
    file_of,
    held_at_the_model,
    profile_of,
    seen_by,
    wait_for_text,
)
from tests.gateway.test_people import agree_to_link, choose
from tests.standins.model import Call


async def link(bot, first, second):
    await agree_to_link(bot, first, second)
    await choose(bot, first, "Confirm")


async def test_revoking_cuts_off_a_run_and_stops_the_job(bot):
    await create(bot, prompt="Digest")
    await held_at_the_model(bot)
    await bot.ask(OWNER, f"/people revoke {profile_of(bot, ALICE)}")
    assert await ended(bot, 1, after=0) == ["skipped"]
    await wait_for_text(bot, OWNER, "has no access")
    assert await bot.db.value("SELECT COUNT(*) FROM jobs WHERE next_at IS NULL") == 1


async def test_approval_is_asked_of_the_last_editor_and_a_pause_withdraws_it(bot, model, telegram):
    group = {"chat": telegram.group(1), "mention": True}
    await bot.ask(ALICE, "/cron add every 1h | Digest", **group)
    job = await bot.db.value("SELECT job FROM jobs")
    await bot.ask(BOB, f"/cron edit {job} prompt Tidy up", **group)
    model.answers(Call("terminal", command="sudo true"))
    bot.clock.advance(HOUR)
    await wait_for_text(bot, BOB, "A job of yours asks")
    await bot.ask(ALICE, f"/cron pause {job}", **group)
    assert await ended(bot, 1, after=0) == ["skipped"]
    assert "No such request" in await bot.ask(BOB, "/approve")
    assert not seen_by(bot, ALICE)


async def test_linking_keeps_private_jobs_and_a_groups_run_going(bot, telegram):
    group = {"chat": telegram.group(1), "mention": True}
    await bot.ask(BOB, "/cron remind every 2h | Water")
    await bot.ask(BOB, "/cron add every 1h | Digest", **group)
    release = await held_at_the_model(bot)
    await link(bot, ALICE, BOB)
    release.set()
    await ended(bot, 1, after=0)
    assert await ended(bot, 3) == ["ran"] * 3
    assert sum("The report" in text for text in telegram.texts(telegram.group(1))) == 2
    await wait_for_text(bot, BOB, "Water")
    assert "ran, delivered" in await bot.ask(ALICE, "/cron history")


async def test_an_account_that_an_owner_gave_up_gets_no_more_reports(bot):
    await link(bot, OWNER, BOB)
    await bot.ask(BOB, "/cron remind every 1h | Water")
    await bot.ask(BOB, "/unlink")
    assert await ended(bot, 1) == ["failed"]
    await wait_for_text(bot, OWNER, "no longer one of your accounts")
    assert "Water" not in seen_by(bot, BOB)


async def test_forgetting_waits_for_a_run_and_then_leaves_nothing(bot):
    await create(bot, prompt="Digest")
    await held_at_the_model(bot)
    confirm = re.search(r"/forget \w+", await bot.ask(ALICE, "/forget"))[0]
    assert "pause its job" in await bot.ask(ALICE, confirm)
    await bot.ask(ALICE, "/cron pause news")
    await ended(bot, 1, after=0)
    assert "erased" in await bot.ask(ALICE, confirm)
    assert "no jobs" in await bot.ask(ALICE, "/cron")
    for table in ("jobs", "job_runs", "job_files", "journal"):
        assert await bot.db.value(f"SELECT COUNT(*) FROM {table}") == 0


async def test_copies_of_a_profile_run_no_job_until_they_are_given_one(bot, tmp_path, telegram):
    await create(bot, OWNER, text="Water")
    profiles, archive = bot.home.profiles, tmp_path / "export.zip"
    shutil.copytree(profiles / "default", profiles / "default.bak")
    for words in (("clone", "default", "twin"), ("export", "default", archive)):
        assert (await hermes("profile", *words)).code == 0
    await hermes("profile", "import", archive, "team")
    assert await ended(bot, 1) == ["ran"]
    job = {"schedule": "every 1h", "text": "Team", "deliver": f"telegram:{telegram.dm(OWNER)}"}
    (profiles / "team/cron/jobs.json").write_text(json.dumps({"jobs": [job]}))
    file_of(bot, OWNER).unlink()
    await bot.hurry(lambda: bot.db.value("SELECT MIN(profile) = 'team' FROM jobs"))
    assert await ended(bot, 2) == ["ran", "ran"]
    assert seen_by(bot, OWNER)[-2:] == ["Water", "Team"]
    assert (await hermes("profile", "delete", "team", "--yes")).code == 0
    assert await bot.db.value("SELECT COUNT(*) FROM jobs") == 0
