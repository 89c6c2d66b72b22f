"""Putting a backup in a home's place. Whatever was there is kept."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path
from typing import IO

from profiles.backup.manifest import SCRATCH, SET_ASIDE
from profiles.backup.unpacking import unpack
from profiles.errors import HermesError
from profiles.home import Home


def contents(home: Home) -> list[Path]:
    """What a restore would have to move aside."""
    found = home.root.iterdir() if home.root.is_dir() else ()
    stays = (SCRATCH, SET_ASIDE, home.lock_file.name, home.logs.name, "lost+found")
    return sorted(path for path in found if not path.name.startswith(stays))


@contextlib.asynccontextmanager
async def staged(source: IO[bytes], home: Home) -> AsyncIterator[tuple[Home, float]]:
    """The backup as a home that lasts for the block, and the time at which it was made."""
    # Inside the home, which may be a volume of its own, and the one place that can be written.
    home.create()
    with tempfile.TemporaryDirectory(dir=home.root, prefix=SCRATCH) as name:
        scratch = Home(Path(name))
        manifest = await asyncio.to_thread(unpack, source, scratch.root)
        if not scratch.database.is_file():
            raise HermesError("The backup holds no database. Nothing was changed. Try another.")
        yield scratch, manifest.made_at


def swap_in(scratch: Home, home: Home, now: float) -> Path | None:
    """Return the folder with what the home held, if anything. The caller holds its lock."""
    os.sync()  # or a power cut could leave the names without their bytes
    aside = None
    if former := contents(home):
        moment = f"{datetime.fromtimestamp(now).astimezone():%Y%m%d-%H%M%S}"
        aside = Path(tempfile.mkdtemp(dir=home.root, prefix=f"{SET_ASIDE}{moment}-"))
        for path in former:
            path.rename(aside / path.name)
    for path in contents(scratch):
        path.rename(home.root / path.name)
    return aside
