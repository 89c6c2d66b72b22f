"""A check of whether a command opened any of some files, by whatever name or program."""

import contextlib
import ctypes
import errno
import os
import struct
import sys
from collections.abc import Iterable
from pathlib import Path

MAX_WATCHED = 20_000
_OPEN, _MOVE_SELF, _OVERFLOW = 0x20, 0x800, 0x4000
_DONT_FOLLOW, _ONESHOT = 0x02000000, 0x80000000
_EVENT = struct.Struct("iIII")  # with no name after it, as only files are watched


class OpenedFiles:
    """An inotify watch on each file. Where they cannot all be watched, one counts as opened.

    It is kept outside the sandbox, so no command can get round it. Its methods block.
    """

    def __init__(self) -> None:
        self._descriptor = -1
        self._incomplete = False
        self._opened = False

    def watch(self, files: Iterable[Path]) -> None:
        libc = ctypes.CDLL(None, use_errno=True)
        mask = ctypes.c_uint32(_OPEN | _MOVE_SELF | _DONT_FOLLOW | _ONESHOT)
        for count, file in enumerate(files):
            if not count and sys.platform == "linux":
                self._descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
            if self._descriptor < 0 or count == MAX_WATCHED:
                self._incomplete = True
                return
            if libc.inotify_add_watch(self._descriptor, os.fsencode(file), mask) < 0:
                self._incomplete |= ctypes.get_errno() not in (errno.ENOENT, errno.ENOTDIR)

    def so_far(self) -> bool:
        """Whether one has been opened or moved. This one does not block."""
        with contextlib.suppress(BlockingIOError):
            while self._descriptor >= 0 and not (self._incomplete or self._opened):
                events = _EVENT.iter_unpack(os.read(self._descriptor, 2**16))
                wanted = _OPEN | _MOVE_SELF | _OVERFLOW
                self._opened = any(mask & wanted for _, mask, _, _ in events)
        return self._incomplete or self._opened

    def close(self) -> bool:
        """Whether one was opened or moved."""
        try:
            return self.so_far()
        finally:
            if self._descriptor >= 0:
                os.close(self._descriptor)
            self._descriptor = -1
