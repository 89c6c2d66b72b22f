"""Have the environment deliver one scored batch through the real rollout server, on loopback.

The model is a script that passes the task in one rollout, and only claims to in the other.
"""

import asyncio
import contextlib
import itertools
import json
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import aiohttp
from aiohttp import web
from transformers import AutoTokenizer

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
CALL = {
    "name": "write_file",
    "arguments": {"path": "packing.txt", "content": "passport charger raincoat"},
}
FIRST_REPLIES = itertools.cycle([f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>", "It is saved."])
TRAINER = {
    "wandb_group": "check",
    "wandb_project": "check",
    "batch_size": 2,
    "max_token_len": 8192,
    "checkpoint_dir": "checkpoints",
    "save_checkpoint_interval": -1,
    "starting_step": 0,
    "num_steps": 1,
}


async def complete(request: web.Request) -> web.Response:
    has_called = "<tool_response>" in (await request.json())["messages"][-1]["content"]
    delta = {"content": "Done." if has_called else next(FIRST_REPLIES)}
    chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})
    return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n", content_type="text/event-stream")


@contextlib.asynccontextmanager
async def running(*words: str, **options: Any) -> AsyncIterator[None]:
    process = await asyncio.create_subprocess_exec(sys.executable, *words, **options)
    try:
        yield
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def fetch_batch(hermes: str) -> list[dict[str, Any]]:
    async with contextlib.AsyncExitStack() as stack:
        model = web.Application()
        model.router.add_post("/v1/chat/completions", complete)
        await (runner := web.AppRunner(model)).setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()

        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        api, fd = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
        server = ("-m", "uvicorn", "atroposlib.api:app", "--fd", str(fd), "--log-level", "warning")
        await stack.enter_async_context(running(*server, pass_fds=[fd]))
        http = await stack.enter_async_context(aiohttp.ClientSession(api, raise_for_status=True))
        await http.post("/register", json=TRAINER)
        await http.get("/batch")  # environments wait for a trainer's first request

        flags = {
            "env.hermes": hermes,
            "env.tasks": "write-list",
            "env.tokenizer_name": TOKENIZER,
            "env.rollout_server_url": api,
            "env.group_size": 2,
            "env.max_num_workers": 1,
            "openai.base_url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1",
            "openai.model_name": "scripted",
            "slurm": "false",
        }
        words = (word for name, value in flags.items() for word in (f"--{name}", str(value)))
        script = str(Path(__file__).with_name("hermes_env.py"))
        await stack.enter_async_context(running(script, "serve", *words))
        for _ in range(240):
            if batch := (await (await http.get("/batch")).json())["batch"]:
                return batch
            await asyncio.sleep(1)
        raise SystemExit("No batch came in four minutes. See the environment's output above.")


def main(hermes: str = "hermes") -> None:
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    [group] = asyncio.run(fetch_batch(hermes))
    for score, tokens, masks in zip(group["scores"], group["tokens"], group["masks"], strict=True):
        trained = tokenizer.decode([token for token in masks if token != -100])
        print(f"score {score:.3f}, {len(tokens)} tokens, trained on {trained!r}")
        assert len(tokens) == len(masks)
        assert (score > 0.7) == ("write_file" in trained)
        assert "tool_response" not in trained
    assert len(set(group["scores"])) == 2


if __name__ == "__main__":
    main(*sys.argv[1:])
