"""The home's disk: near full, each person gets a ration, and the very last is the database's."""

import os
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from profiles.base.errors import HermesError

KEPT_FREE = 256 * 2**20  # or a quarter of a small disk
BYTES_PER_INODE = 4096  # a disk with no inodes left is as full as one with no blocks
NEARLY_FULL = "The disk is nearly full. Delete some files, or ask the owner to make room."


@dataclass(frozen=True, slots=True)
class Space:
    """A disk at one moment, in bytes."""

    free: int
    kept_free: int  # with less free than this, each person has only a ration

    @property
    def is_low(self) -> bool:
        return self.free < self.kept_free

    @property
    def ration(self) -> int:
        return self.kept_free // 16

    @property
    def floor(self) -> int:
        """What is left to the database and the log."""
        return self.kept_free // 4


class Disk:
    """The account of how much each person may still write to workspaces. It is thread-safe."""

    def __init__(self, root: Path) -> None:
        self._root, self._lock = root, threading.RLock()
        self._spent = Counter[str]()  # of each person's ration, since the disk became low
        # What may be written to each workspace of many files before it is measured again.
        self.unmeasured_room: dict[Path, int] = {}

    def space(self) -> Space:
        disk = os.statvfs(self._root)
        free = disk.f_bavail * disk.f_frsize
        if disk.f_files:
            free = min(free, disk.f_favail * BYTES_PER_INODE)
        return Space(free, min(KEPT_FREE, disk.f_blocks * disk.f_frsize // 4))

    def ration_left(self, person: str, space: Space) -> int:
        with self._lock:
            if not space.is_low:
                self._spent.clear()
            return max(0, min(space.ration - self._spent[person], space.free - space.floor))

    def take(self, person: str, size: int) -> None:
        """Count bytes that are about to be written. Raises HermesError if they may not be."""
        with self._lock:
            space = self.space()
            rationed = size - max(0, space.free - space.kept_free)
            if rationed > self.ration_left(person, space) and space.kept_free:
                raise HermesError(NEARLY_FULL)
            self.charge(person, max(0, rationed))

    def charge(self, person: str, growth: int) -> None:
        with self._lock:
            self._spent[person] = max(0, self._spent[person] + growth)
