"""`hermes logs`."""

import json
import sys
import time
from datetime import datetime
from typing import Annotated, Literal

from cyclopts import Parameter

from hermes.cli.common import AsJson, Number, print_text
from hermes.runtime.log_files import LogEntry, LogReader
from profiles.base.errors import HermesError
from profiles.home import Home

_LEVELS = ("info", "warning", "error", "critical")
_POLL_SECONDS = 0.5


def logs(
    run: str = "",
    /,
    *,
    level: Literal["info", "warning", "error"] = "info",
    limit: Annotated[Number, Parameter(alias="-n")] = 100,
    follow: Annotated[bool, Parameter(alias="-f", negative=())] = False,
    as_json: AsJson = False,
) -> None:
    """Show the log of the gateway and its workers.

    Parameters
    ----------
    run
        Show only this run's lines, such as inbox:42, from its arrival to its delivery.
    level
        Show only lines of this level or a more severe one.
    limit
        Show at most this many of the latest.
    follow
        Keep showing new lines.
    """
    home = Home.from_environment()
    if not home.logs.is_dir() and not follow:
        raise HermesError(f"{home.root} has no log yet. A gateway writes one: hermes gateway run")
    wanted = _LEVELS[_LEVELS.index(level) :]
    try:
        runs = _related_runs(home, f"inbox:{run}" if run.isdecimal() else run) if run else set()
        reader = LogReader(home.logs, lambda e: e["level"] in wanted and _belongs(e, runs), runs)
        if not (entries := reader.latest(limit)) and not (follow or as_json):
            print("No line of the log matches.")
        while entries or follow:
            for entry in entries:
                print_text(json.dumps(entry) if as_json else _format_entry(entry))
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS if follow else 0)
            entries = reader.latest(sys.maxsize) if follow else []
    except PermissionError as error:
        raise HermesError(f"Cannot read {error.filename}. Run this as its owner.") from error


def _related_runs(home: Home, run: str) -> set[str]:
    """A message that joined a running turn has its answer under that turn's id."""
    joins = LogReader(home.logs, lambda e: e.get("run") == run and "into" in e, [run])
    return {run, *(entry["into"] for entry in joins.latest(1))}


def _belongs(entry: LogEntry, runs: set[str]) -> bool:
    run = entry.get("run", "")
    return not runs or run in runs or run.partition("/")[0] in runs  # or a child run


def _format_entry(entry: LogEntry) -> str:
    rest = {name: value for name, value in entry.items() if name not in ("source", "pid")}
    when = f"{datetime.fromisoformat(rest.pop('time')).astimezone():%Y-%m-%d %H:%M:%S}"
    words = [when, rest.pop("level").upper(), rest.pop("run", ""), rest.pop("event")]
    traceback = rest.pop("traceback", "")
    words += [f"{name}={_format_value(value)}" for name, value in rest.items()]
    return f"{' '.join(filter(None, words))}\n{traceback}".rstrip()


def _format_value(value: object) -> str:
    text = str(value)
    return text if text.isprintable() and " " not in text else json.dumps(text, ensure_ascii=False)
