"""Memory must level off, however many people talk and whatever their tools return."""

import gc
import tracemalloc

import pytest

from tests.standins.model import Call, tool_results

PEOPLE = range(10, 22)


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_nothing_of_a_conversation_is_kept_in_memory(idle_bot, home, model, telegram):
    bot = await idle_bot.start(telegram={"allowed_users": list(map(telegram.user, PEOPLE))})
    model.script = lambda request: "Read." if tool_results(request) else Call("read_file", path="a")

    async def traced_after(people):
        for person in people:
            who = await bot.household.people.find("telegram", telegram.user(person))
            workspace = (await bot.household.profiles.open(who.id)).workspace
            (workspace / "a").write_text(("lorem ipsum " * 8 + "\n") * 20_000)
            await bot.ask(person, "read it")
        (result,) = tool_results(model.requests[-1])
        model.requests.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(result)

    await traced_after(PEOPLE[:2])
    tracemalloc.start()
    try:
        before, _ = await traced_after(PEOPLE[2:4])
        after, output = await traced_after(PEOPLE[4:])
    finally:
        tracemalloc.stop()
    assert 10_000 < output < 100_000
    assert (after - before) / len(PEOPLE[4:]) < output / 2
