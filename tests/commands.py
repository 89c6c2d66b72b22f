"""The `hermes` command, run in a thread of this process or as a real process."""

import asyncio
import contextlib
import io
import multiprocessing
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

from hermes.cli import build_cli
from profiles.base.errors import HermesError
from tests.waiting import until

HERMES = str(Path(sys.executable).with_name("hermes"))


@dataclass
class CommandResult:
    """A command's exit code and output."""

    code: int
    out: str
    err: str


async def hermes(*words):
    """On the test's home. Much cheaper than a process; it reads the home's own settings files."""
    out, err = io.StringIO(), io.StringIO()

    def run():
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            try:
                build_cli()(list(map(str, words)))
            except HermesError as error:
                print(error, file=err)
                return 1
            except SystemExit as leaving:
                return leaving.code or 0
        return 0

    return CommandResult(await asyncio.to_thread(run), out.getvalue(), err.getvalue())


async def hermes_process(*words, stdin="", command=HERMES, **options):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        command, *words, stdin=pipe, stdout=pipe, stderr=pipe, **options
    )
    out, err = await process.communicate(stdin.encode())
    return CommandResult(process.returncode, out.decode(), err.decode())


class GatewayProcess:
    """A real `hermes gateway run`, on the settings in the home's files."""

    def __init__(self, home):
        self.log = home.root.parent / "gateway.log"
        self.process = None

    async def start(self, words=("gateway", "run")):
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                HERMES,
                *words,
                stdin=asyncio.subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    async def kill(self, number=signal.SIGKILL):
        if self.process is None:
            return None
        with contextlib.suppress(ProcessLookupError):
            self.process.send_signal(number)
        return await self.process.wait()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.kill()


class ForkedGateway(GatewayProcess):
    """As real a process, with its imports done. Not for tests of how one starts or exits."""

    async def start(self, words=("gateway", "run")):
        from tests import preloaded

        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload([preloaded.__name__])
        self.log.touch()
        arguments = (words, dict(os.environ), self.log)
        self.process = forks.Process(target=preloaded.run_hermes, args=arguments)
        await asyncio.to_thread(self.process.start)

    async def kill(self, number=signal.SIGKILL):
        if self.process is None:
            return None
        if self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, number)
        await until(lambda: not self.process.is_alive())
        return self.process.exitcode
