"""The stand-in MCP server: its settings, and what became of its processes."""

import os
import sys
from pathlib import Path

from tests import standins

PROGRAM = Path(standins.__file__).with_name("mcp_program.py")


class Program:
    def __init__(self, folder, *faults):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.words = [sys.executable, "-S", str(PROGRAM), str(folder), *faults]

    def settings(self, **more):
        return {"command": self.words[0], "args": self.words[1:], **more}

    def noted(self, what):
        file = self.folder / what
        return file.read_text().split() if file.exists() else []

    def alive(self):
        return [pid for pid in map(int, self.noted("pids")) if _exists(pid)]


def _exists(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
