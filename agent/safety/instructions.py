"""Keeping untrusted text from reaching the prompt through the shell. All of this blocks."""

import contextlib
import secrets
from dataclasses import replace

from profiles.errors import HermesError
from profiles.profile import Profile
from profiles.workspace import INSTRUCTIONS, NoSuchFile, Workspace

_MAX_BYTES = 2**20  # far more than a prompt takes


def snapshot(profile: Profile) -> list[bytes | None]:
    return [_read(view) for view in _views(profile)]


def restore(profile: Profile, before: list[bytes | None]) -> str:
    """Undo a change since the snapshot, and say so. What the command wrote is kept aside."""
    return " ".join(filter(None, map(_restore, _views(profile), before)))


def _views(profile: Profile) -> list[Profile]:
    """The workspace's file feeds other conversations, even while an editor's feeds this one."""
    return [profile, replace(profile, open_folder=None)] if profile.open_folder else [profile]


def _read(profile: Profile) -> bytes | None:
    try:
        with Workspace(profile).open(INSTRUCTIONS) as file:
            return file.read(_MAX_BYTES)
    except NoSuchFile:
        return None
    except HermesError:
        return b""


def _restore(profile: Profile, before: bytes | None) -> str:
    folder = profile.working_folder
    if profile.open_folder and not (folder.is_dir() and folder.resolve() == folder):
        return ""  # it is gone, or is now a link, so no prompt will be read from it
    if (mode := folder.stat().st_mode) & 0o700 != 0o700:  # a command can lock us out
        folder.chmod(mode | 0o700)
    if _read(profile) == before:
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
