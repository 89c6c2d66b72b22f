"""The systemd unit of one home. Only the steps that install and remove it run as root."""

import os
import pwd
import re
import shlex
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from profiles.base.errors import HermesError
from profiles.base.files import read_text
from profiles.base.host import harmless_variables
from profiles.home import Home
from profiles.settings.load import load_settings, settings_in_files
from profiles.settings.schema import Settings

_CACHES = (".cache", ".npm")  # where local models, uvx and npx keep their downloads
UNITS = Path("/etc/systemd/system")
RUNNING_SYSTEMD = Path("/run/systemd/system")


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
        files("hermes.ops").joinpath("hermes.service").read_text(encoding="utf-8"),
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


def service_settings(home: Home) -> Settings:
    """The settings, once it is known that a service would have the same as this shell has."""
    settings = load_settings(home)
    if home.root.exists() and home.root.stat().st_uid != os.getuid():
        raise HermesError(f"{home.root} is another user's. Run this as them, without sudo.")
    if settings.model.name is None:
        raise HermesError(
            f"No model is set in {home.root}. Run `hermes setup` first. Use sudo for neither."
        )
    remedy = "Save each with `hermes config set`, or unset it."
    try:
        saved = settings_in_files(home)
    except HermesError as error:
        raise HermesError(f"{error}\nA service lacks this shell's variables. {remedy}") from None
    if differing := [name for name, value in settings if value != getattr(saved, name)]:
        raise HermesError(
            f"This shell's variables change settings ({', '.join(differing)}), and a service "
            f"would lack them. {remedy}"
        )
    return settings


def install(home: Home, name: str) -> None:
    settings, path = service_settings(home), _path_of(home, name)
    unit = unit_for(home, settings)
    if path.exists():
        _as_root("systemctl", "stop", path.name)
    with home.lock(shared=bool(settings.cluster.redis_url)):  # or the service could not start
        _as_root("tee", path, text=unit)
    _as_root("chmod", "644", path)
    _as_root("systemctl", "daemon-reload")
    _as_root("systemctl", "enable", path.name)
    _as_root("systemctl", "start", path.name)


def uninstall(home: Home, name: str) -> None:
    if not (path := _path_of(home, name)).exists():
        raise HermesError(f"There is no {path}. If it has another name, give that with --name.")
    _as_root("systemctl", "disable", "--now", path.name)
    _as_root("rm", path)
    _as_root("systemctl", "daemon-reload")


def _path_of(home: Home, name: str) -> Path:
    if not re.fullmatch(r"\w[\w-]*", name := name.removesuffix(".service"), re.ASCII):
        raise HermesError(f"{name!r} cannot name a service. Use letters, digits, - and _.")
    if not RUNNING_SYSTEMD.is_dir():
        raise HermesError(
            "This machine does not run systemd. Use Docker, or have its own supervisor run "
            "`hermes gateway run`."
        )
    text = read_text(path := UNITS / f"{name}.service")
    if text is not None and f"Environment={home_setting(home)}" not in text.splitlines():
        raise HermesError(f"{path} is not the service of {home.root}. Give another --name.")
    return path


def _as_root(*words: str | Path, text: str = "") -> None:
    command = [*(["sudo"] if os.getuid() else []), *map(str, words)]
    print(shlex.join(command), flush=True)
    try:
        subprocess.run(command, input=text.encode(), stdout=subprocess.DEVNULL, check=True)
    except FileNotFoundError:
        raise HermesError(
            f"There is no {command[0]} here. Have root save the output of "
            f"`hermes gateway install --print` in {UNITS}."
        ) from None
    except subprocess.CalledProcessError:
        raise HermesError("That step failed. Fix what it reports, and run this again.") from None
