import asyncio
import os

import pytest

from profiles.people.identity import Role
from tests.agent.sandbox.shells import sandbox_with, sleepers
from tests.waiting import until


async def test_a_crowd_of_commands_leaves_a_processor_to_other_people(shell, mark, monkeypatch):
    if len(everywhere := os.sched_getaffinity(0)) < 2:
        pytest.skip("there is no processor to spare")
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    sandbox, running = sandbox_with(**shell.settings), []

    async def start(person):
        before = set(sleepers(mark))
        run = sandbox.run(
            shell.profile, f"sleep {mark}", timeout=60, role=Role.MEMBER, person=person
        )
        running.append(asyncio.create_task(run))
        return (await until(lambda: set(sleepers(mark)) - before)).pop()

    def place(pid):
        return os.sched_getaffinity(pid), os.getpriority(os.PRIO_PROCESS, pid)

    try:
        other, first, second = await start("bob"), await start("ada"), await start("ada")
        assert place(first) == place(0)
        assert place(second) == (everywhere, 19)
        crowd, aside = (first, second, await start("ada")), (everywhere - {min(everywhere)}, 19)
        await until(lambda: all(place(pid) == aside for pid in crowd))
        assert place(other) == place(0)
    finally:
        for task in running:
            task.cancel()
        await asyncio.wait(running)
