"""Making a backup, beside a running gateway."""

import asyncio
import gzip
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from pydantic import SecretStr

from profiles import lifecycle
from profiles.backup.manifest import FORMAT, MANIFEST, SCRATCH, Manifest
from profiles.backup.packing import Packer
from profiles.backup.snapshot import snapshot
from profiles.errors import HermesError
from profiles.home import Home


async def back_up(
    home: Home, url: SecretStr | None, out: IO[bytes], room: Path, now: float
) -> list[str]:
    """Return remarks on files that are not whole. `room` holds a copy of the database meanwhile."""
    profiles = set(lifecycle.names(home))
    with tempfile.TemporaryDirectory(dir=room, prefix=SCRATCH) as name:
        scratch = Path(name)
        await snapshot(home, url, scratch / home.database.name)
        remarks = await asyncio.to_thread(_pack, home, scratch, out, now)
    # Its files may have moved to a profile that had been read already.
    if gone := profiles - set(lifecycle.names(home)):
        raise HermesError(f"The profile {min(gone)} was merged or erased meanwhile. Try again.")
    return remarks


def _pack(home: Home, scratch: Path, out: IO[bytes], now: float) -> list[str]:
    (scratch / MANIFEST).write_text(Manifest(format=FORMAT, made_at=now).model_dump_json())
    with (
        gzip.GzipFile("", "wb", 3, out) as compressed,
        tarfile.open(fileobj=compressed, mode="w|") as archive,
    ):
        packer = Packer(home, archive)
        for name in (MANIFEST, home.database.name):
            packer.add(scratch / name, name)
        packer.add_home()
    return packer.remarks
