"""Turns, children and tasks while another process has locked the database."""

import asyncio
import contextlib

import pytest

from agent.safety import audit
from agent.safety.approvals import Approvals, Question, Verdict
from agent.tool import Effect
from agent.tools.delegation import Delegation
from agent.turn import Spending
from agent.work.worker import TaskWorker
from profiles.store.database import StoreError
from tests.agent.contexts import tool_context
from tests.agent.test_loop import add_tool
from tests.agent.tools.test_delegation import delegating, rows_left
from tests.agent.work.scripts import ScriptedRoles, calling, wait_for_state
from tests.bot import ALICE, OWNER
from tests.gateway.test_store_faults import impatient, locked  # noqa: F401
from tests.standins.model import Call, tool_results
from tests.waiting import until

pytestmark = [pytest.mark.sqlite, pytest.mark.usefixtures("impatient")]


class Lock:
    def __init__(self, home):
        self._home, self._stack, self.held = home, contextlib.AsyncExitStack(), False

    async def take_once(self):
        if not self.held:
            await self._stack.enter_async_context(locked(self._home))
            self.held = True

    async def release(self):
        await self._stack.aclose()


@pytest.fixture
async def lock(home):
    yield (lock := Lock(home))
    await lock.release()


@pytest.fixture
def bumps(bot):
    """The words that the tool `bump` was run with. With "hang" it never ends."""
    done = []

    async def bump(word):
        done.append(word)
        if word == "hang":
            await asyncio.Event().wait()
        return "bumped"

    add_tool(bot, "bump", bump, Effect.IRREVERSIBLE)
    return done


@pytest.fixture
def refused(bot, monkeypatch):
    """The errors of the writes that have failed."""
    errors, write = [], bot.db._write

    async def noting(statements):
        try:
            return await write(statements)
        except StoreError as error:
            errors.append(error)
            raise

    monkeypatch.setattr(bot.db, "_write", noting)
    return errors


def lock_before(owner, name, lock, monkeypatch):
    inner = getattr(owner, name)

    async def locking(*arguments):
        await lock.take_once()
        return await inner(*arguments)

    monkeypatch.setattr(owner, name, locking)


async def test_a_call_that_waited_for_the_journal_is_in_it_after_a_crash(
    bot, model, lock, bumps, refused, monkeypatch
):
    lock_before(bot.app.agent.journal, "save", lock, monkeypatch)
    model.answers(Call("bump", word="hang"), "Done.")
    await bot.tell(ALICE, "go")
    await until(lambda: refused)
    await lock.release()
    await until(lambda: bumps)
    await bot.restart()
    await bot.settled()
    assert ["outcome is unknown" in each for each in tool_results(model.requests[-1])] == [True]


@pytest.mark.parametrize("step", ["guard", "journal"])
async def test_a_call_that_has_not_begun_waits(bot, model, lock, bumps, refused, monkeypatch, step):
    where = (audit, "note") if step == "guard" else (bot.app.agent.journal, "note_start")
    lock_before(*where, lock, monkeypatch)
    model.answers(Call("bump", word="once"), "Done.")
    await bot.tell(ALICE, "go")
    await until(lambda: refused)
    assert bumps == []
    await lock.release()
    await bot.settled()
    assert (bumps, tool_results(model.requests[-1])) == (["once"], ["bumped"])


@pytest.mark.parametrize("step", ["_begin", "_conclude"])
async def test_a_childs_report_is_held(bot, model, lock, refused, monkeypatch, step):
    lock_before(Delegation, step, lock, monkeypatch)
    model.script = delegating(lambda _: "The report", "look")
    await bot.tell(ALICE, "go")
    await until(lambda: refused)
    await lock.release()
    await bot.settled()
    assert "The report" in tool_results(model.requests[-1])[0]
    assert (len(model.requests), await rows_left(bot.db)) == (3, 0)


async def test_a_charge_that_waits_can_be_cancelled(bot, home, lock):
    await lock.take_once()
    turn, budgets = tool_context(home).turn, bot.app.meter.budgets
    charging = asyncio.create_task(budgets.charge(turn, Spending(1), retry=True))
    await asyncio.sleep(0)
    charging.cancel()
    await until(charging.done)
    assert charging.cancelled()


async def test_a_finished_step_is_held(bot, model, lock, bumps, refused, monkeypatch):
    attempt = TaskWorker._attempt

    async def then_lock(*arguments):
        outcome = await attempt(*arguments)
        await lock.take_once()
        return outcome

    monkeypatch.setattr(TaskWorker, "_attempt", then_lock)
    ScriptedRoles(model, build=[calling(Call("bump", word="once"))])
    await bot.tell(OWNER, "/board add Bump it")
    await until(lambda: refused)
    await lock.release()
    assert (await wait_for_state(bot, "tasks", 1, "done"))["result"] == "bumped"
    assert (bumps, len(model.requests)) == (["once"], 2)


async def test_a_lock_that_outlasts_a_lease_repeats_no_effect(bot, model, lock, caplog):
    done = []

    async def bump(word):
        done.append(word)
        await lock.take_once()
        return "bumped"

    add_tool(bot, "bump", bump, Effect.IRREVERSIBLE)
    ScriptedRoles(model, build=[calling(Call("bump", word="once"))])
    await bot.tell(OWNER, "/board add Bump it")
    await until(lambda: lock.held)
    await bot.hurry(lambda: "The lease on task:1 ran out" in caplog.text, step=5)
    await lock.release()
    task = await bot.hurry(lambda: bot.db.one("SELECT * FROM tasks WHERE state = 'done'"))
    assert done == ["once"]
    assert "outcome is unknown" in task["result"]


async def test_an_answer_that_could_not_be_stored_does_not_expire_its_request(bot):
    approvals, who = Approvals(bot.ctx), tool_context(bot.home).identity
    question = Question(key="k", person=who.person, profile=who.profile, text="May I?")

    async def approve(*, fail):
        async with bot.db.transaction() as tx:
            code = await tx.value("SELECT id FROM approvals")
            await approvals.answer(tx, who, code, Verdict.ONCE)
            if fail:
                raise StoreError("The disk is full.")

    asking = asyncio.create_task(approvals.ask(question))
    await bot.ask(OWNER, "/whoami")  # so that the owner has a chat to be asked in
    await until(lambda: [m for m in bot.chat.shown.values() if "Deny" in m.buttons])
    with pytest.raises(StoreError):
        await approve(fail=True)
    await bot.ask(OWNER, "/whoami")
    await approve(fail=False)
    assert await asking is Verdict.ONCE
