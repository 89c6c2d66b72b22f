"""A disk that really fills. Each test runs itself again, with its home on a small one."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.agent.sandbox.shells import require
from tests.bot import ALICE, BOB, OWNER
from tests.mounts import can_mount, with_small_disk
from tests.waiting import until

MEGABYTES = 64
pytestmark = pytest.mark.sqlite


def is_small(folder):
    return shutil.disk_usage(folder).total <= MEGABYTES * 2**20


async def fills_it_with_commands(bot):
    await require("auto")
    alice = f"telegram-{bot.chat.user(ALICE)}"
    bystander = asyncio.create_task(
        bot.app.sandbox.run(
            profile := await bot.ctx.profiles.open("bystander"),
            "touch began; until test -e done; do sleep 0.05; done",
            timeout=60,
            role="member",
            person="bystander",
        )
    )
    await until((profile.workspace / "began").exists)
    many = "for n in $(seq 900); do head -c 1M /dev/zero > $n; sleep 0.02; done"
    for command in ("head -c 900M /dev/zero > big", many):
        await bot.use(ALICE, "terminal", command="rm -f big")
        assert "filling the disk" in await bot.use(ALICE, "terminal", command=command)
    (profile.workspace / "done").touch()
    assert (await bystander).exit_code == 0
    assert any(f"a command of {alice}'s" in text for text in bot.chat.texts(bot.chat.dm(OWNER)))

    # Her ration is spent in every chat, and nobody else's is.
    group = {"chat": bot.chat.group(1), "mention": True}
    write = {"path": "a", "content": "a"}
    assert "nearly full" in await bot.use(ALICE, "write_file", where=group, **write)
    assert "Wrote" in await bot.use(BOB, "write_file", **write)
    assert await bot.use(BOB, "terminal", command="echo b > b; cat b") == "b"
    await bot.use(ALICE, "terminal", command="rm 1? 2?")
    assert "Wrote" in await bot.use(ALICE, "write_file", **write)


async def fills_it_from_outside(bot):
    await bot.use(ALICE, "write_file", path="a", content="a")
    with contextlib.suppress(OSError), (bot.home.root.parent / "filler").open("wb", 0) as filler:
        for _ in range(MEGABYTES * 256):
            filler.write(bytes(4096))
    assert shutil.disk_usage(bot.home.root).free == 0
    assert "Idle" in await bot.ask(OWNER, "/status")
    await bot.hurry(lambda: "disk is nearly full" in "".join(bot.chat.texts(bot.chat.dm(OWNER))))
    confirmation = re.search(r"/forget \w+", await bot.ask(ALICE, "/forget"))[0]
    assert "is erased" in await bot.ask(ALICE, confirmation)
    assert not list(bot.home.profiles.rglob("a"))


@pytest.mark.parametrize("scenario", [fills_it_with_commands, fills_it_from_outside])
@pytest.mark.slow
async def test_everyone_is_still_heard(scenario, idle_bot, tmp_path, request):
    if is_small(tmp_path):
        await scenario(await idle_bot.start())
        return
    if not can_mount(tmp_path):
        pytest.skip("a small disk needs `unshare`, and the right to mount a tmpfs in a namespace")
    again = [sys.executable, "-m", "pytest", "-n0", "-q", "-mslow", "-p", "no:cacheprovider"]
    again += [f"--basetemp={tmp_path}/tests", request.node.nodeid]
    ran = await asyncio.to_thread(
        subprocess.run,
        with_small_disk(tmp_path, MEGABYTES, again),
        cwd=request.config.rootpath,
        env={name: value for name, value in os.environ.items() if "PYTEST" not in name},
        capture_output=True,
        text=True,
    )
    if "1 skipped" in ran.stdout:
        pytest.skip("no sandbox works within the namespace")
    assert "1 passed" in ran.stdout, ran.stdout + ran.stderr
