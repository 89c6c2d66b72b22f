"""Having a command that wants many processors take only the time that nobody else does."""

# ruff: noqa: PTH123, PTH208
import contextlib
import os
import sys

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
        self._yields |= _follow_aside(processes)
        if self._yields and (new := processes.keys() - self._lowered):
            with contextlib.suppress(OSError):  # a group's includes every thread
                os.setpriority(os.PRIO_PGRP, leader, LOWEST)
            self._lowered &= processes.keys()
            self._lowered |= {pid for pid in new if lower(pid, LOWEST)}


def set_aside(launcher: int) -> None:
    """Keep a warden off one processor. It does the same to its command, and lowers it.

    The lowest priority is not enough for a crowd: each of them, once running, finishes its slice.
    """
    lower(launcher, LAUNCHERS)
    if sys.platform == "linux" and (others := sorted(os.sched_getaffinity(0))[1:]):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(launcher, others)


def _follow_aside(processes: dict[int, dict[str, int]]) -> bool:
    """If this warden has been set aside, take its command along, and say so."""
    aside = False
    if sys.platform == "linux":
        ours = os.sched_getaffinity(0)
        with contextlib.suppress(OSError):  # the gateway may be gone
            aside = ours < os.sched_getaffinity(os.getppid())
        for pid, status in processes.items() if aside else ():
            with contextlib.suppress(OSError):
                for thread in os.listdir(f"/proc/{pid}/task") if status["Threads"] > 1 else [pid]:
                    os.sched_setaffinity(int(thread), ours)
    return aside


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
