"""The list of settings and files that an import skips."""

import re

from hermes.ops.importer.report import ImportReport
from hermes.ops.importer.source import SourceHome

_IMPORTED = (
    *("config.yaml", ".env", "SOUL.md", "memories", "skills", "cron"),
    *("sessions", "platforms", "pairing", "profiles"),
)
_NOT_DATA = re.compile(r"state\.db.*|.*\.(lock|pid)|.*\.db-(wal|shm)")
_NESTED = ("cron/output", "cron/executions.db", "skills/.archive", "skills/.hub")
_REASONS = {
    "auth.json": "OAuth logins and key pools are not used here. Give the model an API key.",
    "hooks": "Hooks are written differently here: see docs/plugins.md.",
    "plugins": "Plugins are written differently here: see docs/plugins.md.",
    "kanban.db": "The board's tasks are not brought. Add them with `hermes board`.",
    "scripts": "Only those that jobs run are brought, each to its job's workspace.",
    "workspace": "Copy what you need to a profile's workspace.",
}


def report_skipped(source: SourceHome, report: ImportReport) -> None:
    if unused := list(source.unused()):
        why = "They have no direct counterpart: see docs/settings.md."
        if not source.is_main:
            why = "A profile has no bots, people or keys of its own here."
        report.skip(source.label(f"Settings {', '.join(unused)}"), why)
    with report.attempt(source.label("Other files")):
        others = []
        for name in (*sorted(path.name for path in source.root.iterdir()), *_NESTED):
            path = source.root / name
            if name in _IMPORTED or _NOT_DATA.fullmatch(name) or not path.exists():
                continue
            if path.is_dir() and not any(path.glob("*")):
                continue
            if name in _REASONS:
                report.skip(source.label(name), _REASONS[name])
            else:
                others.append(name)
        if not source.is_main:
            others += [file.name for file in source.root.glob("platforms/pairing/*-approved.json")]
        if others:
            report.skip(source.label(f"Files {', '.join(others)}"), "They have no counterpart.")
