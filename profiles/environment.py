"""The part of the host's environment that a child process may be given."""

import os

_HARMLESS = ("PATH", "LANG", "LC_ALL", "TZ")


def harmless_variables() -> dict[str, str]:
    """Chosen by name, since any other variable may hold a secret."""
    return {name: os.environ[name] for name in _HARMLESS if os.environ.get(name)}
