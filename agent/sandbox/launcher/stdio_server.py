"""The launcher of a stdio MCP server, which ends the server when the gateway exits.

A server should exit when its input closes, but many do not, and `npx` has children of its own.
"""

import contextlib
import os
import select
import signal
import sys
import time

from .main import signal_pipe
from .shell import CANNOT_START
from .tree import ProcessTree

_GRACE_SECONDS = 0.75  # to exit by itself, and as long again after SIGTERM


def main(command: list[str]) -> None:
    signals, tree = signal_pipe(), ProcessTree()
    try:
        server = os.posix_spawnp(
            command[0], command, os.environ, setpgroup=0, setsigdef=[signal.SIGPIPE]
        )
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}.", file=sys.stderr, flush=True)
        os._exit(CANNOT_START)
    try:
        _watch(server, tree, signals)
        if not _exits_in_time(server, tree):
            with contextlib.suppress(OSError):
                os.killpg(server, signal.SIGTERM)
            _exits_in_time(server, tree)
    finally:
        tree.kill(server)
    os._exit(tree.exit_code(server) or 0)


def _watch(server: int, tree: ProcessTree, signals: int) -> None:
    """Until the server ends, the other end of its input closes, or SIGTERM comes."""
    poll = select.poll()
    poll.register(sys.stdin, select.POLLHUP)  # what it holds is for the server to read
    poll.register(signals, select.POLLIN)
    while tree.exit_code(server) is None:
        # Elsewhere, a wait that has seen input pass may miss the hang-up.
        for descriptor, _ in poll.poll(None if sys.platform == "linux" else 1000):
            if descriptor != signals or signal.SIGTERM in os.read(signals, 4096):
                return


def _exits_in_time(server: int, tree: ProcessTree) -> bool:
    deadline = time.monotonic() + _GRACE_SECONDS
    while tree.exit_code(server) is None and time.monotonic() < deadline:
        time.sleep(0.01)
    return tree.exit_code(server) is not None
