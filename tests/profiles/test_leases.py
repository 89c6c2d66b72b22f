import asyncio

import pytest

from profiles.store.leases import LeaseLostError, Leases
from tests.bot import database_in
from tests.clocks import MovableClock
from tests.waiting import until


@pytest.fixture
async def db(home, backend):
    async with database_in(home) as db:
        yield db


async def take(db, clock, name="lane"):
    async with db.transaction() as tx:
        return await Leases(db, clock).take(tx, name)


async def test_a_lease_has_one_holder_until_it_runs_out(db):
    clock = MovableClock()
    first = await take(db, clock)
    assert await take(db, clock) is None
    assert await take(db, clock, "another lane")
    clock.advance(31)
    second = await take(db, clock)
    assert (first.takeovers, second.takeovers) == (0, 1)
    await second.check(db)
    with pytest.raises(LeaseLostError):
        await first.check(db)


async def test_heartbeats_keep_it_and_the_end_of_the_block_frees_it(db):
    clock = MovableClock()
    leases = Leases(db, clock)

    async def renewed():
        return await leases.seconds_left("lane") > 20

    async with leases.keep(await take(db, clock)):
        for _ in range(3):
            await asyncio.sleep(0)
            clock.advance(20)
            await until(renewed)
            assert await take(db, clock) is None
    assert (await take(db, clock)).takeovers == 0


async def test_losing_it_cancels_the_work_and_leaves_the_successor_alone(db):
    clock, later = MovableClock(), MovableClock()
    first = await take(db, clock)
    later.advance(31)
    second = await take(db, later)

    async def work():
        async with Leases(db, clock).keep(first):
            await asyncio.sleep(0)
            clock.advance(10)
            await asyncio.Event().wait()

    with pytest.raises(LeaseLostError):
        await work()
    await second.check(db)
