import asyncio
import sys

from tests.agent.sandbox.shells import Shell, require, sleepers, works
from tests.clocks import MovableClock
from tests.waiting import until

THREE_SLEEPERS = 'echo begun; : > "$TMPDIR/x"; sleep $1 & (setsid sleep $1 &); sleep $1'

GATEWAY = """
import asyncio, sys
from pathlib import Path
from agent.safety.egress import Egress
from agent.sandbox import Sandbox
from profiles.base.clock import Clock
from profiles.home import Home
from profiles.people.identity import Role
from profiles.profile import Profile
from profiles.settings.sections import Boundaries
from profiles.settings.sections import SandboxSettings

async def main(home, command, mark, *kinds):
    await asyncio.gather(*(
        Sandbox(
            SandboxSettings(off_for_owner=True) if kind == "off" else SandboxSettings(kind=kind),
            Egress(Boundaries()), Clock(),
        ).run(
            Profile("default", Home(Path(home))), command,
            arguments=[mark], timeout=60, role=Role.OWNER,
        )
        for kind in kinds
    ))

asyncio.run(main(*sys.argv[1:]))
"""


def scratch_folders(home):
    return list(home.profiles.glob("*/tmp/*"))


async def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(any_kind, home, mark):
    clock = MovableClock()
    shell = Shell(any_kind, home, clock=clock, max_seconds=50)
    running = asyncio.create_task(shell(THREE_SLEEPERS, mark, timeout=1000))
    await until(lambda: len(sleepers(mark)) == 3)
    clock.advance(50)
    finished = await running
    assert (finished.output, finished.timed_out) == ("begun\n", True)
    assert sleepers(mark) == scratch_folders(home) == []


async def test_cancelling_ends_the_whole_tree(any_kind, home, mark):
    running = asyncio.create_task(Shell(any_kind, home)(THREE_SLEEPERS, mark))
    await until(lambda: len(sleepers(mark)) == 3)
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert sleepers(mark) == scratch_folders(home) == []


async def test_a_background_child_neither_holds_up_the_call_nor_outlives_it(any_kind, home, mark):
    command = "mkfifo up; setsid sh -c 'echo > up; exec sleep $0' $1 & read < up; echo done"
    finished = await Shell(any_kind, home)(command, mark)
    assert (finished.output, finished.exit_code, finished.timed_out) == ("done\n", 0, False)
    assert sleepers(mark) == []


async def test_killing_the_gateway_ends_every_tree(home, mark):
    await require("off")
    kinds = ["off", *[kind for kind in ("bubblewrap", "landlock") if await works(kind)]]
    gateway = await asyncio.create_subprocess_exec(
        sys.executable, "-c", GATEWAY, home.root, THREE_SLEEPERS, mark, *kinds
    )
    try:
        await until(lambda: len(sleepers(mark)) == 3 * len(kinds))
    finally:
        gateway.kill()
        await gateway.wait()
    await until(lambda: sleepers(mark) == scratch_folders(home) == [])
