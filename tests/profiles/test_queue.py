"""Lanes of work, on each database."""

import asyncio

from profiles.base.tasks import background
from profiles.store.queue import Dispatcher
from tests.bot import database_in
from tests.clocks import InstantClock
from tests.waiting import until


async def test_lanes_keep_their_order_run_side_by_side_and_outlast_a_fault(home, backend):
    done, both_began, faults = {"a": [], "b": []}, asyncio.Barrier(2), ["b"]

    async def waiting():
        return [row[0] for row in await db.all("SELECT DISTINCT platform FROM marks")]

    async def work(lane):
        if lane in faults:
            faults.remove(lane)
            raise RuntimeError("once")
        if not done[lane]:
            await both_began.wait()
        if name := await db.value("SELECT MIN(name) FROM marks WHERE platform = $1", lane):
            done[lane].append(name)
            await db.execute("DELETE FROM marks WHERE platform = $1 AND name = $2", lane, name)

    async with database_in(home) as db, background() as start:
        start(Dispatcher(db, InstantClock(), "marks", waiting, work).run())
        for name in "123":
            async with db.transaction() as tx:
                await tx.execute("INSERT INTO marks VALUES ('a', $1, ''), ('b', $1, '')", name)
                tx.signal("marks")
        await until(lambda: db.value("SELECT COUNT(*) = 0 FROM marks"))
    assert done == {"a": list("123"), "b": list("123")}
