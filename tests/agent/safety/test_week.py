"""Questions are rare, so that people read them."""

import shutil

import pytest

from tests.agent.safety.helpers import LOOPBACK, Collector
from tests.agent.safety.week import Week
from tests.agent.sandbox.shells import require


@pytest.mark.slow
@pytest.mark.timeout(400)
@pytest.mark.skipif(not shutil.which("pip", path="/usr/local/bin:/usr/bin"), reason="needs pip")
async def test_an_ordinary_week_asks_at_most_one_question_in_25_turns(idle_bot, news, other):
    await require("bubblewrap")
    bot = await idle_bot.start(**LOOPBACK, web={"searxng_url": news.url})
    async with Collector() as index:
        week = Week(bot, news, other, index)
        asked = await week.run()
    print(f"{len(asked)} questions in {week.turns} turns")
    assert len(asked) * 25 <= week.turns, asked
