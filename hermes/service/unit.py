"""The unit, filled in for one home."""

import os
import pwd
import re
import sys
from importlib.resources import files
from pathlib import Path

from profiles.environment import harmless_variables
from profiles.errors import HermesError
from profiles.home import Home
from profiles.settings.schema import Settings

_CACHES = (".cache", ".npm")  # where local models, uvx and npx keep their downloads


def unit_for(home: Home, settings: Settings) -> str:
    """For the user who runs this, and the copy of Hermes Gateway that they run."""
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:
        raise HermesError("This user has no name, so no service can run as them.") from None
    optional = [*settings.boundaries.all_paths, *(Path(user.pw_dir, each) for each in _CACHES)]
    variables = [f"{name}={value}" for name, value in harmless_variables().items()]
    program = Path(sys.executable).with_name("hermes")
    lines = {
        "User": [user.pw_name],
        "Environment": [home_setting(home), *map(_quoted, variables)],
        "ExecStart": [f"{_quoted(program if program.exists() else _this_program())} gateway run"],
        "ReadWritePaths": [
            _quoted(home.root),
            *(_quoted(f"-{path.absolute()}") for path in optional),
        ],
    }
    return re.sub(
        rf"^({'|'.join(lines)})=.*$",
        lambda line: "\n".join(f"{line[1]}={value}" for value in lines[line[1]]),
        files("hermes.service").joinpath("hermes.service").read_text(encoding="utf-8"),
        flags=re.MULTILINE,
    )


def home_setting(home: Home) -> str:
    return _quoted(f"HERMES_HOME={home.root}")


def _this_program() -> Path:
    return Path(sys.argv[0]).absolute()


def _quoted(value: object) -> str:
    """One word of a unit, whatever it holds."""
    if not (text := str(value)).isprintable():
        raise HermesError(f"systemd cannot be given {text!r}. Use printable characters only.")
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("%", "%%") + '"'
