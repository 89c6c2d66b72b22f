"""Keeping untrusted text from reaching the prompt through the shell. All of this blocks."""

import contextlib
import secrets

from profiles.errors import HermesError
from profiles.profile import Profile
from profiles.workspace import INSTRUCTIONS, NoSuchFile, Workspace

_MAX_BYTES = 2**20  # far more than a prompt takes


def snapshot(profile: Profile) -> bytes | None:
    try:
        with Workspace(profile).open(INSTRUCTIONS) as file:
            return file.read(_MAX_BYTES)
    except NoSuchFile:
        return None
    except HermesError:
        return b""


def restore(profile: Profile, before: bytes | None) -> str:
    """Undo a change since the snapshot, and say so. What the command wrote is kept aside."""
    folder = profile.workspace
    if (mode := folder.stat().st_mode) & 0o700 != 0o700:  # a command can lock us out
        folder.chmod(mode | 0o700)
    if snapshot(profile) == before:
        return ""
    report = (
        f"The command changed {INSTRUCTIONS} while untrusted text was in play, so that is undone."
    )
    with contextlib.suppress(FileNotFoundError):
        aside = (folder / INSTRUCTIONS).rename(
            folder / f"AGENTS.unapproved-{secrets.token_hex(3)}.md"
        )
        report += f" Its version is in {aside.name}."
    if before is not None:
        Workspace(profile).write_bytes(INSTRUCTIONS, before)
    return report
