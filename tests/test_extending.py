"""The examples of docs/extending.md, applied to a copy of the source, which then runs as a bot."""

import asyncio
import json
import re
import shutil
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hermes.runtime.logs import OUR_PACKAGES
from tests.commands import GatewayProcess
from tests.standins.model import Call, tool_results
from tests.waiting import until

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/extending.md").read_text())


def add_file(root, text):
    path = root / text.split()[1]
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    if path.suffix == ".py":
        path.with_name("__init__.py").touch()


def apply_diff(root, text):
    header, _, hunks = text.partition("\n")
    path = root / header.removeprefix("--- ")
    for hunk in hunks.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert path.read_text().count(old) == 1, f"{path.name} should have {old!r} once"
        path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def extended_source(tmp_path, monkeypatch):
    root = tmp_path / "source"
    for package in OUR_PACKAGES:
        shutil.copytree(ROOT / package, root / package)
    for language, text in BLOCKS:
        (apply_diff if language == "diff" else add_file)(root, text)
    monkeypatch.setenv("PYTHONPATH", str(root))


class ToyService:
    """The made-up chat service of the example."""

    def __init__(self):
        self.incoming, self.sent = [], []
        self.app = web.Application()
        self.app.add_routes([web.get("/messages", self._poll), web.post("/messages", self._send)])

    async def ask(self, user, text):
        before = len(self.sent)
        number = str(len(self.incoming) + 1)
        self.incoming.append({"id": number, "from": user, "name": f"Person {user}", "text": text})
        [answer] = await until(lambda: self.sent[before:])
        assert answer["to"] == user
        return answer["text"]

    async def _poll(self, request):
        await asyncio.sleep(0.02)
        return web.json_response(self.incoming[int(request.query["after"]) :])

    async def _send(self, request):
        self.sent.append(await request.json())
        return web.json_response({"id": str(len(self.sent))})


async def test_a_tool_a_feature_and_a_platform_work_together(extended_source, home, model):
    toy = ToyService()
    async with TestServer(toy.app) as server, GatewayProcess(home) as gateway:
        section = {"bot_token": "toy-token", "base_url": str(server.make_url(""))}
        settings = {"model": model.settings(), "toy": section | {"allowed_users": ["2"]}}
        home.config.write_text(json.dumps(settings | {"owners": ["toy:1"]}))
        await gateway.start()

        model.answers(Call("roll_die", sides=20), "There you go.")
        assert await toy.ask("2", "Roll a d20") == "There you go."
        assert re.fullmatch(r"Person 2 rolled \d+\.", tool_results(model.requests[-1])[0])

        assert await toy.ask("2", "/note buy milk") == "Saved."
        assert await toy.ask("2", "/note") == "buy milk"
        assert await toy.ask("1", "/note") == "No notes yet."
        assert "/note: Save a note" in await toy.ask("2", "/help")
