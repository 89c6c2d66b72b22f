"""Reading and writing the text files of a home, which people also edit by hand."""

import codecs
import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from profiles.errors import HermesError


def decode(data: bytes) -> str:
    """Decode text as editors save it: UTF-8 with or without a BOM, UTF-16, or Windows-1252."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252")


def read_text(path: Path) -> str | None:
    """The file's text with plain newlines, or None if it does not exist."""
    try:
        return decode(path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise HermesError(f"{path} is not text. Save it as UTF-8.") from error
    except OSError as error:
        raise HermesError(f"Cannot read {path}: {error.strerror}. Check the file.") from error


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
    """Replace the file whole or not at all, readable by its owner alone."""
    path = path.resolve()  # a link into someone's dotfiles stays a link
    descriptor, draft = tempfile.mkstemp(dir=make_folder(path.parent), prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
