"""Having a command that wants many processors take only the time that nobody else does."""

# ruff: noqa: PTH123
import contextlib
import os

from .spec import LaunchSpec

LOWEST = 19
LAUNCHERS = 10  # above its command, which it has to keep up with


class Priority:
    def __init__(self, spec: LaunchSpec) -> None:
        self._yields = spec.yields
        self._lowered: set[int] = set()

    def adjust(self, leader: int, processes: dict[int, dict[str, int]]) -> None:
        running = sum(status["running"] for status in processes.values())
        self._yields |= running > (os.cpu_count() or 1)
        if self._yields and (new := processes.keys() - self._lowered):
            with contextlib.suppress(OSError):  # a group's includes every thread
                os.setpriority(os.PRIO_PGRP, leader, LOWEST)
            self._lowered &= processes.keys()
            self._lowered |= {pid for pid in new if lower(pid, LOWEST)}


def lower(pid: int, niceness: int) -> bool:
    """False if it has to be tried again."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, niceness)
    try:
        # Many kernels share the processors among sessions first, each with a niceness of its own.
        with open(f"/proc/{pid}/autogroup", "wb", 0) as session:
            session.write(b"%d" % niceness)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # only root may do it over 10 times a second
    return True
