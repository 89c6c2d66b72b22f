"""Settings that bound what tools may touch."""

from pathlib import Path

from profiles.settings.fields import CommaList, Section


class Boundaries(Section):
    allowed_file_paths: CommaList[Path] = ()
    """Folders outside the workspace that the owner's profile may read and write."""
    profile_file_paths: dict[str, CommaList[Path]] = {}
    """The same for other profiles, by name."""
    allowed_domains: CommaList[str] = ()
    """The only hosts that tools may reach, such as `*.github.com`. Empty means any public host."""
    allowed_networks: CommaList[str] = ()
    """Private, loopback or link-local addresses that tools may reach, such as `10.0.0.0/24`."""
    forbidden_operations: CommaList[str] = ()
    """Kinds of operation that are refused, whoever approves."""
    require_confirmation_for: CommaList[str] = ()
    """Kinds of operation that always need an approval."""
