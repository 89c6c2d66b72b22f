"""The whole gateway on a real llama.cpp server, so only when LLAMA_TEST_URL names one."""

import os
import re

import pytest

from agent.learning.service import list_procedures
from tests.bot import OWNER
from tests.waiting import until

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


@pytest.mark.timeout(1800)
async def test_a_procedure_is_learned_and_its_answers_follow_the_data(idle_bot):
    """It takes a model that can use tools, such as SmolLM3-3B."""
    model = {"base_url": URL, "name": "any", "context_length": None, "timeout": 900}
    bot = await idle_bot.start(model=model | {"tool_calls": "json", "temperature": 0})
    profile = await bot.ctx.profiles.open("default")
    busy = """SELECT EXISTS (SELECT 1 FROM inbox WHERE state = 'open')
              OR EXISTS (SELECT 1 FROM records WHERE pending)"""
    life = [
        ("How many chairs are in stock.txt?", 14),
        ("Look in stock.txt: how many chairs do we have?", 14),
        ("How many chairs are in stock.txt?", 14),
        ("How many chairs are in stock.txt?", 14),
        ("How many chairs are in stock.txt?", 3),
        ("How many chairs does stock.txt list now?", 52),
    ]
    calls = []
    for question, chairs in life:
        (profile.workspace / "stock.txt").write_text(f"tables: 6\nchairs: {chairs}\n")
        await bot.ask(OWNER, "/new")
        await bot.tell(OWNER, question)
        await until(lambda: bot.db.value(f"SELECT NOT ({busy})"), seconds=900)
        record = (await bot.db.all("SELECT * FROM records ORDER BY id"))[-1]
        calls.append(record["model_calls"])
        assert set(re.findall(r"\d+", record["output"])) - {"6"} == {str(chairs)}  # tables may show
    assert await list_procedures(bot.db, profile.name)
    assert calls[-1] == calls[-2] == 1 < calls[0]
