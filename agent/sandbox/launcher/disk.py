"""The cap that stops the command that is filling the home's disk, and no other."""

# ruff: noqa: PTH123
import contextlib
import os

from .spec import LaunchSpec

CLEANUP_BYTES = 2**16


class DiskCap:
    """A cap for a low disk: a command may add only what is left of its person's ration."""

    def __init__(self, spec: LaunchSpec, used: int) -> None:
        self._spec = spec
        self._free = self._free_now()
        self._before = used  # what its folders held when the disk last had room
        self._written: dict[int, int] = {}
        self.growth = 0  # since then
        self.reached = False
        room = max(0, self._free - spec.kept_free) + spec.ration
        # A little over, so that a file that stops at this size is seen to have passed the ration.
        self.max_file = (room and room + 2 * CLEANUP_BYTES) if spec.kept_free else spec.max_disk

    def is_low(self) -> bool:
        return self._free_now() < self._spec.kept_free

    def note_usage(self, used: int) -> None:
        spec, free = self._spec, self._free_now()
        if free >= spec.kept_free:
            self._before = used
        self.growth = used - self._before
        self.reached |= self.growth > (spec.ration if free > spec.floor else 0) + CLEANUP_BYTES

    def note_writes(self, processes: list[int]) -> None:
        """Allowed paths and deleted files are not measured: at the floor, any writer is stopped."""
        before, self._free = self._free, self._free_now()
        earlier, self._written = self._written, {pid: _written_by(pid) for pid in processes}
        wrote = sum(count - earlier.get(pid, 0) for pid, count in self._written.items())
        if self._free < self._spec.floor:
            self.reached |= min(wrote, before - self._free) > CLEANUP_BYTES

    def _free_now(self) -> int:
        disk = os.statvfs(self._spec.scratch)
        free = disk.f_bavail * disk.f_frsize
        return min(free, disk.f_favail * self._spec.bytes_per_inode) if disk.f_files else free


def _written_by(pid: int) -> int:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/io", "rb") as file:
        return int(file.read().partition(b"wchar:")[2].split()[0])
    return 0
