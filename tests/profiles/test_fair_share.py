import asyncio

from profiles.base.fair_share import DutyCycle, FairShare


async def test_one_person_leaves_room_and_the_least_served_goes_next():
    share, running, release = FairShare(4), [], {}

    async def use(person, name):
        release[name] = asyncio.Event()
        async with share.slot(person):
            running.append(name)
            await release[name].wait()

    async def settle():
        for _ in range(5):
            await asyncio.sleep(0)

    names = ["a1", "a2", "a3", "a4", "a5", "b1", "c1", "d1"]
    tasks = {name: asyncio.create_task(use(name[0], name)) for name in names}
    await settle()
    assert running == ["a1", "a2", "a3", "b1"]
    tasks["c1"].cancel()
    release["a1"].set()
    await settle()
    assert running[4:] == ["d1"]
    for event in release.values():
        event.set()
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    assert running[5:] == ["a4", "a5"]


async def test_after_a_long_turn_its_person_rests_and_others_do_not():
    cycle, served = DutyCycle(share=1e-9), []

    async def use(person):
        async with cycle.slot(person):
            served.append(person)
            await asyncio.sleep(0.001)

    await use("greedy")
    again = asyncio.create_task(use("greedy"))
    await use("newcomer")
    again.cancel()
    assert served == ["greedy", "newcomer"]
