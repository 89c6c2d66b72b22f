"""Tasks follow their person's accounts as they are now."""

from tests.agent.work.scripts import ScriptedRoles, git, make_repository, wait_for_state, writing
from tests.agent.work.test_board import PausedBuilder
from tests.bot import ALICE, BOB
from tests.gateway.test_people import agree_to_link, choose
from tests.waiting import until


async def test_a_result_does_not_go_to_an_account_that_was_unlinked(bot, model, telegram):
    await agree_to_link(bot, ALICE, BOB)
    await choose(bot, ALICE, "Confirm")
    ScriptedRoles(model, build=[builder := PausedBuilder()])
    await bot.ask(BOB, "/board add Count the herons")
    await until(lambda: builder.waiting)
    await bot.ask(ALICE, f"/unlink telegram:{telegram.user(BOB)}")
    builder.released.set()
    await until(lambda: any("Result of" in text for text in telegram.texts(telegram.dm(ALICE))))
    assert not [text for text in telegram.texts(telegram.dm(BOB)) if "Result of" in text]
    assert "Result of" not in await bot.ask(BOB, "/search herons")


async def test_a_coding_task_follows_its_own_repository_through_a_merge(bot, model, telegram):
    hers, his = (
        bot.home.profiles / f"telegram-{telegram.user(user)}/workspace/app" for user in (ALICE, BOB)
    )
    make_repository(hers, {"hers.txt": "a"})
    git(make_repository(his, {"his.txt": "b"}), "switch", "--create", "hermes/board")
    roles = ScriptedRoles(model, build=[writing({"new.txt": "c"})])
    await bot.ask(BOB, "/board add --repo app Add a file")
    await wait_for_state(bot, "tasks", 1, "blocked")
    await until(lambda: bot.db.value("SELECT COUNT(*) = 0 FROM leases"))
    git(his, "switch", "main")

    await agree_to_link(bot, ALICE, BOB)
    await choose(bot, ALICE, "Confirm")
    assert "Both workspaces have app, and task 1" in telegram.texts(telegram.dm(ALICE))[-1]
    hers.rename(hers.with_name("other"))
    await choose(bot, ALICE, "Confirm")
    await bot.ask(BOB, "/board release 1")
    await wait_for_state(bot, "tasks", 1, "done")
    assert git(hers, "ls-tree", "--name-only", "hermes/board") == "his.txt\nnew.txt"
    assert len(roles.runs["build"]) == 1
    assert not list(bot.home.profiles.glob("*/work/*"))
