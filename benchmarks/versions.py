"""The cost of keeping earlier versions, to a write and to a command.

Run it as `python -m benchmarks.versions`. docs/performance.md gives the method.
"""

import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

from agent.messages import ToolCall
from agent.safety.file_changes import FileChanges
from agent.tool import call_handler
from hermes.runtime.build import build_app
from profiles.base.clock import Clock
from profiles.home import Home
from profiles.versions.marks import UntrustedMarks
from tests.agent.contexts import tool_context
from tests.bot import settings_for, validated
from tests.standins.model import ModelServer

CASES = ((100, 0), (5_000, 0), (5_000, 1_000), (50_000, 0))  # files, and how many are marked
CALLS = 15


def fill(profile, files, marked):
    marks = UntrustedMarks(profile.root)
    for number in range(files):
        name = f"{number // 50}/{number}.txt"
        (profile.workspace / name).parent.mkdir(exist_ok=True)
        (profile.workspace / name).write_text(f"{number:10}" * 200)
        marks.set(name, number < marked)
    marks.save()


async def measure(app, files, marked):
    turn = tool_context(app.ctx.home, f"p{files}-{marked}").turn
    fill(turn.profile, files, marked)
    tracked = FileChanges(app.ctx, app.max_workspace_bytes)(call_handler)

    async def milliseconds(execute, tool, **arguments):
        invocation = app.tools.prepare(ToolCall("1", tool, json.dumps(arguments)), turn)
        began = time.perf_counter()
        assert not (await execute(invocation)).failed
        return 1000 * (time.perf_counter() - began)

    first = await milliseconds(tracked, "terminal", command="true")
    print(f"{files:,} files, {marked:,} marked: first command {first:,.0f} ms", end="")
    for tool, arguments in (
        ("write_file", lambda: {"path": "0/note", "content": str(time.time())}),
        ("terminal", lambda: {"command": "date +%N > 0/note"}),
    ):
        times = {call_handler: [], tracked: []}
        for _ in range(CALLS):
            for execute, samples in times.items():  # by turns, so that the machine's drift cancels
                samples.append(await milliseconds(execute, tool, **arguments()))
        without, with_versions = map(statistics.median, times.values())
        print(f"; {tool} {without:.0f} ms without versions, {with_versions:.0f} with", end="")
    print(flush=True)


async def main():
    with tempfile.TemporaryDirectory() as folder:
        (home := Home(Path(folder))).create()
        async with (
            ModelServer() as model,
            build_app(home, validated(settings_for(model)), Clock()) as app,
        ):
            await app.sandbox.kind()
            for case in CASES:
                await measure(app, *case)


if __name__ == "__main__":
    asyncio.run(main())
