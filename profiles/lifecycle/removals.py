"""The log of who has been revoked or erased, which a restore applies again.

It is a file, since a damaged database is the usual reason for a restore. It holds only names.
"""

import contextlib
import logging
import os
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from profiles.home import Home

Kind = Literal["erased", "merged", "revoked", "restored", "unlinked", "demoted"]

log = logging.getLogger(__name__)


class Removal(BaseModel, frozen=True):
    """One line of the log."""

    what: Kind
    name: str  # of a profile that is erased or merged, and else of an account
    into: str = ""  # the profile that a merged one joined
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)  # clocks cannot say what is new


def append(home: Home, removals: Iterable[Removal]) -> None:
    """This blocks. A full disk must not keep anyone from being revoked or erased."""
    # Each begins a line, so that one cut short by a crash spoils no other.
    if not (text := "".join(f"\n{each.model_dump_json()}" for each in removals)):
        return
    try:
        with os.fdopen(
            os.open(_path(home), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb"
        ) as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        log.warning("Cannot write %s: %s", _path(home), error.strerror)


def read(home: Home) -> list[Removal]:
    found = []
    with contextlib.suppress(FileNotFoundError):
        for line in _path(home).read_bytes().splitlines():
            with contextlib.suppress(ValidationError):
                found.append(Removal.model_validate_json(line))
    return found


def _path(home: Home) -> Path:
    return home.root / "removals.jsonl"
