"""Which paths a profile's shell sees, whatever confines it."""

import os
from pathlib import Path

from profiles.profile import Profile

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Named one by one, because /etc also holds keys, and root could read them.
_IN_ETC = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*.path"),
    *("passwd", "group", "nsswitch.conf", "hosts", "protocols", "services"),
    *("localtime", "timezone", "locale.alias", "os-release", "debian_version", "mime.types"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf"),
    *("fonts", "magic", "terminfo", "python3*", "perl", "java*", "ImageMagick-*"),
)


def view_of(profile: Profile, read_only: bool) -> tuple[list[str], list[str]]:
    """The paths to read, and those to write as well. The warden hides the home within any."""
    system = [
        *map(Path, _PROGRAMS),
        *(path for name in _IN_ETC for path in Path("/etc").glob(name)),
    ]
    skills = [folder.resolve() for folder in profile.skill_folders]
    own = [*_allowed(profile), profile.workspace.resolve()]
    readable, writable = (system + skills + own, []) if read_only else (system + skills, own)
    return [str(path) for path in readable if path.exists()], [str(path) for path in writable]


def _allowed(profile: Profile) -> list[Path]:
    home = profile.home.root.resolve()
    named = [path.expanduser() for path in profile.allowed_paths]
    # The shell could swap a path that lies within another for a link to anywhere.
    outermost = [path for path in named if not any(other in path.parents for other in named)]
    real = [Path(os.path.realpath(path)) for path in outermost]
    return [path for path in real if os.access(path, os.F_OK) and not path.is_relative_to(home)]
