"""Python and pip in the sandbox. The scripts in bin/ keep packages in the profile's workspace."""

import functools
from importlib.util import find_spec
from pathlib import Path

from profiles.base.errors import HermesError

SCRIPTS = Path(__file__).resolve().with_name("bin")


@functools.cache
def pip_folder() -> Path:
    """The gateway's own pip, for a system whose Python has none."""
    spec = find_spec("pip")
    if not (spec and spec.origin):
        raise HermesError("The gateway's environment lacks pip. Install hermes-gateway again.")
    return Path(spec.origin).resolve().parent
