"""Text files as people save them, atomic writes, and file locks."""

import contextlib
import errno
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import BinaryIO, TextIO

from profiles.base.errors import HermesError
from profiles.base.text import NotText, decode

LOCK_SECONDS = 10


def read_text(path: Path) -> str | None:
    """The file's text with plain newlines, or None if it does not exist."""
    try:
        return decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
    except FileNotFoundError:
        if path.is_symlink():  # as when the disk with someone's dotfiles is not mounted
            raise HermesError(
                f"{path} is a link to a file that is missing. Put that back, or delete the link."
            ) from None
        return None
    except NotText as error:
        raise HermesError(f"{path} is not text. Save it as UTF-8.") from error
    except OSError as error:
        raise HermesError(f"Cannot read {path}: {error.strerror}. Check the file.") from error


def lies_in(path: PurePath, folder: PurePath) -> bool:
    """`is_relative_to`, which from Python 3.12 takes time as the square of a path's depth."""
    return path.parts[: len(folder.parts)] == folder.parts


def make_folder(path: Path) -> Path:
    """Create `path` and its missing parents, each open to its owner alone."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """The same as `replacing_bytes`, in UTF-8, and with any missing folders made."""
    make_folder(path.resolve().parent)
    with (
        replacing_bytes(path) as file,
        open(file.fileno(), "w", encoding="utf-8", newline="", closefd=False) as text,
    ):
        yield text


@contextlib.contextmanager
def replacing_bytes(path: Path) -> Iterator[BinaryIO]:
    """Write the file whole or not at all, to outlast a power cut, readable by its owner alone."""
    path = path.resolve()  # a link into someone's dotfiles stays a link
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    try:
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        # A folder for backups may be write-only, or on a network file system that cannot do this.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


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


def try_lock(descriptor: int) -> bool:
    """Take the file's exclusive lock, unless someone holds it. Closing the file releases it."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _lock(descriptor: int, what: str) -> None:
    for _ in range(LOCK_SECONDS * 100):
        if try_lock(descriptor):
            return
        time.sleep(0.01)
    raise HermesError(f"Another process is holding the {what} files. Try again.")
