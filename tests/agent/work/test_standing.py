"""Tasks follow their person's rights and accounts as they are now."""

from tests.agent.work.scripts import Team, reaches
from tests.agent.work.test_board import Gate
from tests.bot import ALICE, BOB, OWNER
from tests.gateway.test_people import agree_to_link, choose, profile_of
from tests.waiting import until


async def test_revoking_cuts_off_a_running_task(bot, model):
    Team(model, build=[gate := Gate()])
    await bot.ask(ALICE, "/board add Count the herons")
    await until(lambda: gate.waiting)
    await bot.ask(OWNER, f"/people revoke {profile_of(bot, ALICE)}")
    assert "has no access" in (await reaches(bot, "tasks", 1, "blocked"))["note"]
    gate.opened.set()


async def test_a_result_does_not_go_to_an_account_that_was_unlinked(bot, model, telegram):
    await agree_to_link(bot, ALICE, BOB)
    await choose(bot, ALICE, "Confirm")
    Team(model, build=[gate := Gate()])
    await bot.ask(BOB, "/board add Count the herons")
    await until(lambda: gate.waiting)
    await bot.ask(ALICE, f"/unlink telegram:{telegram.user(BOB)}")
    gate.opened.set()
    await until(lambda: any("Result of" in text for text in telegram.texts(telegram.dm(ALICE))))
    assert not [text for text in telegram.texts(telegram.dm(BOB)) if "Result of" in text]
    assert "Result of" not in await bot.ask(BOB, "/search herons")
