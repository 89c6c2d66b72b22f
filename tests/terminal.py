"""A command in a process of its own, on a real pty."""

import asyncio
import contextlib
import os
import pty
import re
from pathlib import Path

from tests.commands import HERMES
from tests.waiting import until


class Terminal:
    """A running command, whose screen a test reads and whose questions it answers."""

    def __init__(self, *words, command=HERMES):
        self._argv = (command, *words)
        self._output, self._seen = b"", 0

    async def __aenter__(self):
        self._ours, theirs = pty.openpty()
        os.set_blocking(self._ours, False)
        self.process = await asyncio.create_subprocess_exec(
            *self._argv,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            cwd=Path(__file__).parents[1],
            start_new_session=True,
        )
        os.close(theirs)
        return self

    async def __aexit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
        os.close(self._ours)
        print(self._output.decode(errors="replace"))  # which pytest shows on a failure

    @property
    def screen(self):
        with contextlib.suppress(OSError):
            self._output += os.read(self._ours, 65536)
        return self._output.decode(errors="replace")

    async def matches(self, pattern):
        """Wait for it to appear after whatever was last waited for."""
        found = await until(lambda: re.compile(pattern).search(self.screen, self._seen))
        self._seen = found.end()
        return found

    async def shows(self, text):
        await self.matches(re.escape(text))

    async def answer(self, question, line):
        await self.shows(question)
        os.write(self._ours, f"{line}\n".encode())
