"""A procedure as an Agent Skills folder, for people and other agents to read."""

import json
from pathlib import PurePosixPath

from agent.learning.procedure.version import Version
from agent.learning.service import steps_of
from agent.skills import document
from agent.skills.sources import Bundle

DATA = "assets/procedure.json"


def as_skill(version: Version) -> Bundle:
    procedure, name = version.procedure, document.canonical(version.procedure.name)
    metadata = {"version": str(procedure.version), "code": version.code}
    front = {"name": name, "description": procedure.description or name, "metadata": metadata}
    parts = [
        # JSON is YAML too, and keeps any text as text.
        "\n".join(["---", *(f"{k}: {_json(v)}" for k, v in front.items()), "---"]),
        "Make these calls in order, with the request's own values in place of the braces. "
        "Then answer from the results. If they do not fit the request, use other tools.",
        steps_of(procedure),
        f"[{DATA}]({DATA}) has the same steps with their checks.\n",
    ]
    files = {
        document.FILE: "\n\n".join(parts),
        DATA: _json(json.loads(procedure.dump()), indent=2) + "\n",
    }
    encoded = {PurePosixPath(path): text.encode() for path, text in files.items()}
    return Bundle(name, encoded, executable=frozenset())


def _json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
