"""Keeping other chats and the command line out of a folder while it is changed."""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path

from profiles.errors import HermesError
from profiles.files import make_folder

LOCK_SECONDS = 10


@contextlib.contextmanager
def locked(folder: Path, what: str) -> Iterator[None]:
    """Blocks. The lock is on the folder, since a write replaces a file."""
    try:
        descriptor = os.open(make_folder(folder), os.O_RDONLY)
        try:
            _lock(descriptor, what)
            yield
        finally:
            os.close(descriptor)
    except OSError as error:
        raise HermesError(
            f"Cannot write the {what}: {error.strerror}. Check disk space and permissions."
        ) from error


def _lock(descriptor: int, what: str) -> None:
    for _ in range(LOCK_SECONDS * 100):
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    raise HermesError(f"Another process is holding the {what} files. Try again.")
