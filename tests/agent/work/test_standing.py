"""Tasks follow their person's accounts as they are now."""

from tests.agent.work.scripts import Team
from tests.agent.work.test_board import Gate
from tests.bot import ALICE, BOB
from tests.gateway.test_people import agree_to_link, choose
from tests.waiting import until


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
