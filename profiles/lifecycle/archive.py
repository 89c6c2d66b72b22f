"""A profile as a zip: its rows in `profile.json`, and its files under `files/`."""

import asyncio
import json
import os
import sqlite3
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any

from profiles.base.errors import HermesError
from profiles.base.files import make_folder
from profiles.base.threads import in_thread
from profiles.context import HomeContext
from profiles.lifecycle import folders, operations, profile_rows
from profiles.settings.load import load_section
from profiles.settings.profile import ProfileSettings

FORMAT = 1
MANIFEST = "profile.json"
FILES = "files"
MAX_ENTRIES = 200_000
MAX_ROW_BYTES = 512 * 2**20
DORMANT_JOBS = folders.JOBS.with_name("jobs.imported.json")
_CHUNK = 2**20


class TooLarge(HermesError):
    """The export is larger than the chat platform can send."""


async def export(ctx: HomeContext, name: str, out: IO[bytes], limit: int | None = None) -> None:
    root = make_folder(operations.existing(ctx.home, name))
    manifest = {
        "format": FORMAT,
        "name": name,
        "tables": await profile_rows.read(ctx.db, name),
    }
    await in_thread(name, _pack, root, manifest, out, limit)


def _pack(root: Path, manifest: dict[str, Any], out: IO[bytes], limit: int | None) -> None:
    def check_size() -> None:
        if limit is not None and out.tell() > limit:
            raise TooLarge(
                f"Your data is more than the {limit / 2**20:.0f} MB that can be sent here. Ask "
                f"the owner to run `hermes profile export {manifest['name']}`, or remove large "
                "files from your workspace."
            )

    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(MANIFEST, json.dumps(manifest, ensure_ascii=False, default=bytes.hex))
        for path, file in folders.each_file(root):
            found = os.fstat(file.fileno())
            # A zip's names are UTF-8, which a file's need not be.
            entry = zipfile.ZipInfo(f"{FILES}/{path}".encode(errors="backslashreplace").decode())
            entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, found.st_size
            entry.external_attr = found.st_mode << 16
            with archive.open(entry, "w") as packed:
                while chunk := file.read(_CHUNK):
                    packed.write(chunk)
                    check_size()
    check_size()


async def restore(ctx: HomeContext, path: Path, name: str | None) -> str:
    """Make a new profile from an export, and return its name."""
    room = ctx.settings.sandbox.max_workspace_mb * 2**20
    try:
        with zipfile.ZipFile(path) as archive:
            _check(archive, room)
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise HermesError(f"{path} was made by a later version. Upgrade to import it.")
            name = name or str(manifest["name"])
            async with operations.draft_folder(ctx.home, name) as draft:
                await asyncio.to_thread(_unpack, archive, draft)
                async with ctx.db.transaction() as tx:
                    await profile_rows.restore(tx, name, dict(manifest["tables"]), draft.name[1:])
                    operations.publish(tx, ctx.home, draft, name)
    except OSError as error:
        raise HermesError(f"Cannot import {path}: {error.strerror}. Check the file.") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        sqlite3.Error,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
    ) as error:
        raise HermesError(
            f"{path} is damaged, or is not a profile's export ({error}). Nothing was imported."
        ) from error
    return name


def _check(archive: zipfile.ZipFile, room: int) -> None:
    """Sizes can be taken from the directory, since zipfile never reads past them."""
    entries = archive.infolist()
    for entry in entries:
        path = PurePosixPath(entry.filename)
        plain = stat.S_IFMT(entry.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFDIR)
        if path.is_absolute() or ".." in path.parts or not plain:
            raise HermesError(
                f"The archive is unsafe: {entry.filename!r} is a link or leads out of the "
                "profile. Nothing was imported."
            )
    rows = archive.getinfo(MANIFEST).file_size
    files = sum(entry.file_size for entry in entries) - rows
    if len(entries) > MAX_ENTRIES or rows > MAX_ROW_BYTES or files > room:
        raise HermesError(
            f"The archive is too large: the limits are {MAX_ENTRIES} files, {room // 2**20} MB of "
            f"them (sandbox.max_workspace_mb) and {MAX_ROW_BYTES // 2**20} MB of history."
        )


def _unpack(archive: zipfile.ZipFile, draft: Path) -> None:
    for entry in archive.infolist():
        path = PurePosixPath(entry.filename)
        top = "".join(path.parts[1:2]).casefold()
        if path.parts[:1] == (FILES,) and not entry.is_dir() and top not in folders.NOT_COPIED:
            with archive.open(entry) as file:
                folders.add_file(draft / path.relative_to(FILES), file, entry.external_attr >> 16)
    load_section(draft / "config.yaml", ProfileSettings)
    # Jobs name the person whose rights they run with, and the chats that they write to.
    for jobs in list(draft.glob("*/*")):
        if str(jobs.relative_to(draft)).casefold() == str(folders.JOBS):
            jobs.rename(draft / DORMANT_JOBS)
