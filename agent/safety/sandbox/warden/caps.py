"""Keeping a command within its memory, processes and disk."""

import contextlib
import os
import resource
import stat
import time

from .plan import Plan
from .tree import Tree

_SMALLEST_FILE = 512  # so that empty files are not free


class Caps:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._folders = [plan.scratch, plan.workspace] if plan.writable else [plan.scratch]
        self._at_start = disk_usage(self._folders, 4 * plan.max_disk)
        self._next_walk = 0.0
        self.full = self._at_start > plan.max_disk

    def impose(self) -> None:
        """Set the limits that the kernel enforces on each process, for children to inherit."""
        limits = {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_DATA: self._plan.max_memory,
            resource.RLIMIT_FSIZE: 0 if self.full else self._plan.max_disk,
        }
        for kind, value in limits.items():
            with contextlib.suppress(ValueError):  # it is lower already
                resource.setrlimit(kind, (value, value))

    def exceeded(self, tree: Tree) -> str:
        """The cap that the processes together have passed, if any."""
        plan, processes = self._plan, tree.processes().values()
        if sum(status["Threads"] for status in processes) > plan.max_processes:
            return f"{plan.max_processes} processes (sandbox.max_processes)"
        if (
            sum(status["RssAnon"] + status["RssShmem"] for status in processes)
            > plan.max_memory / 1024
        ):
            return f"{plan.max_memory >> 20} MB of memory (sandbox.max_memory_mb)"
        if (began := time.monotonic()) >= self._next_walk:
            allowed = max(plan.max_disk, self._at_start + 2**16)  # room to tidy a full workspace
            if disk_usage(self._folders, allowed) > allowed:
                return f"{plan.max_disk >> 20} MB of files (sandbox.max_workspace_mb)"
            self._next_walk = began + min(10 * (time.monotonic() - began), 5)
        return ""


def disk_usage(folders: list[str], enough: float) -> float:
    """Bytes under `folders`. Infinite beyond `enough`, or if a folder hides what it holds."""
    total, pending, seen = 0, list(folders), set()
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with contextlib.suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        if stat.S_ISDIR(status.st_mode):
                            pending.append(entry.path)
                        elif status.st_nlink > 1:
                            if status.st_ino in seen:
                                continue
                            seen.add(status.st_ino)
                        total += max(status.st_blocks * 512, _SMALLEST_FILE)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return float("inf")
        if total > enough:
            return float("inf")
    return total
