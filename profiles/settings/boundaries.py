"""Settings that bound what tools may touch."""

import difflib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from profiles.settings.fields import CommaList, Section

OPERATIONS = (
    *("write", "shell", "web", "send", "message", "schedule", "memory", "skill", "delegate"),
    "mcp",
    *("delete", "format", "sudo", "email", "webhook", "payment"),  # also told from shell text
)


def _check_operation(name: str) -> str:
    if name.lower() in OPERATIONS:
        return name.lower()
    nearest = difflib.get_close_matches(name.lower(), OPERATIONS, n=1)
    hint = f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(OPERATIONS)}"
    raise ValueError(f"{name!r} is not a kind of operation; {hint}")


Operation = Annotated[str, AfterValidator(_check_operation)]


class Boundaries(Section):
    allowed_file_paths: CommaList[Path] = ()
    """Folders outside the workspace that the owner's profile may read and write."""
    profile_file_paths: dict[str, CommaList[Path]] = {}
    """The same for other profiles, by name."""
    allowed_domains: CommaList[str] = ()
    """The only hosts that tools may reach, such as `*.github.com`. Empty means any public host."""
    allowed_networks: CommaList[str] = ()
    """Private, loopback or link-local addresses that tools may reach, such as `10.0.0.0/24`."""
    forbidden_operations: CommaList[Operation] = ()
    """Kinds of operation that are refused, whoever approves."""
    require_confirmation_for: CommaList[Operation] = ()
    """Kinds of operation that always need an approval."""

    @property
    def all_paths(self) -> list[Path]:
        """The folders that any profile is allowed."""
        lists = (self.allowed_file_paths, *self.profile_file_paths.values())
        return list(dict.fromkeys(path for paths in lists for path in paths))
