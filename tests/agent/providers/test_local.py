"""A real local model. It runs only if LOCAL_TEST_GGUF names a file and the extra is installed."""

import asyncio
import os

import pytest

from agent.messages import Image, UserMessage
from agent.model import Failure
from tests.agent.providers.builders import ask, failure_of

GGUF = os.environ.get("LOCAL_TEST_GGUF")
pytestmark = pytest.mark.skipif(not GGUF, reason="LOCAL_TEST_GGUF names no model file")


@pytest.fixture
async def local(connect):
    return await connect({"provider": "local", "name": GGUF, "context_length": 1024})


async def test_it_streams_an_answer_also_after_a_cancelled_one(local):
    started = asyncio.Event()
    story = ask("Tell a long story.", tools=())
    task = asyncio.create_task(local.complete(story, lambda _: started.set()))
    await started.wait()
    task.cancel()
    seen = []
    question = UserMessage("What is the capital of France?", images=(Image("image/png", "aGk="),))
    reply = await local.complete(ask(question, tools=(), max_tokens=24), seen.append)
    assert reply.message.text.startswith(seen[-1].strip())
    assert reply.usage.input_tokens > 24 >= reply.usage.output_tokens - 1 > 0


async def test_too_long_a_prompt_is_an_overflow(local):
    assert (await failure_of(local, ask("word " * 2000))).kind is Failure.OVERFLOW


async def test_a_missing_or_broken_file_is_explained(connect, tmp_path):
    path = tmp_path / "model.gguf"
    models = await connect({"provider": "local", "name": str(path)})
    assert "There is no file" in str(await failure_of(models))
    path.write_text("half a download")
    assert "whole GGUF file" in str(await failure_of(models))
