"""What the machine allows: the home's files, the disk, and the shell's sandbox."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from agent.safety.sandbox import Kind, Sandbox
from profiles.findings import Finding
from profiles.home import Home
from profiles.settings.schema import Settings

MB = 2**20
FULL_BYTES, LOW_BYTES = 100 * MB, 1024 * MB


def _nearest_folder(home: Home) -> Path:
    """The home, or the folder that it would be made in."""
    return next(each for each in (home.root, *home.root.parents) if each.exists())


def check_files(home: Home) -> Iterator[Finding]:
    # One `sudo hermes` is enough to leave any of these to root.
    within = [*home.root.glob(f"{home.database.name}*"), home.lock_file, home.logs, home.profiles]
    refused = (path for path in (_nearest_folder(home), *within) if not os.access(path, os.W_OK))
    if closed := next(filter(os.path.exists, refused), None):
        text = f"{closed} cannot be written. Run this as the gateway's user, or use chown or chmod."
        yield Finding("fault", text)
    elif home.root.exists() and home.root.stat().st_mode & 0o077:
        text = f"Other users can look into the home. Run: chmod 700 {home.root}"
        yield Finding("warning", text)


async def check_disk(home: Home) -> AsyncIterator[Finding]:
    folder = _nearest_folder(home)
    free = shutil.disk_usage(folder).free
    text = f"{free // MB:,} MB are free in {folder}."
    if free >= LOW_BYTES:
        yield Finding("ok", text)
    else:
        remedy = "Make room: on a full disk, the gateway takes no messages."
        yield Finding("fault" if free < FULL_BYTES else "warning", f"{text} {remedy}")


async def check_sandbox(sandbox: Sandbox, settings: Settings) -> AsyncIterator[Finding]:
    """Its answer holds for this process: a service or a container may be allowed less."""
    kind = await sandbox.kind()
    if kind is not Kind.NONE:
        yield Finding("ok", f"Commands run under {kind}.")
    else:
        yield Finding(
            "warning" if settings.sandbox.kind == "auto" else "fault",
            f"There is no sandbox ({sandbox.obstacles or 'it needs Linux'}), so members have no "
            "shell. Install bubblewrap and allow it user namespaces, or use Linux 6.12 or later.",
        )
    if settings.sandbox.off_for_owner:
        yield Finding(
            "warning",
            "The owner's commands run with no sandbox, and can read the home's secrets. "
            "Unless you mean that, set sandbox.off_for_owner to false.",
        )
    for path in settings.boundaries.all_paths:
        if not os.access(path, os.W_OK):
            yield Finding(
                "warning",
                f"The allowed path {path} is missing or cannot be written. Check it; then run "
                "`hermes gateway install` again under systemd, or mount it in Docker.",
            )
