"""The whole gateway on a real llama.cpp server, so only when LLAMA_TEST_URL names one."""

import os

import pytest

URL = os.environ.get("LLAMA_TEST_URL")
pytestmark = pytest.mark.skipif(not URL, reason="LLAMA_TEST_URL names no llama-server")


@pytest.mark.timeout(600)
async def test_a_conversation_is_answered(idle_bot):
    bot = await idle_bot.start(model={"base_url": URL, "name": "any", "context_length": None})
    for question in ("What is the capital of France?", "And of Italy?"):
        await bot.tell(1, question)
        while await bot.db.value("SELECT COUNT(*) FROM inbox WHERE state = 'open'"):
            await bot.clock.sleep(1)
    await bot.settled()
    records = await bot.db.all("SELECT ending, output, input_tokens FROM records")
    assert [record["ending"] for record in records] == ["answered", "answered"]
    assert 1000 < records[0]["input_tokens"] < records[1]["input_tokens"]
    assert len([shown for shown in bot.chat.shown.values() if shown.text.strip()]) == 2
