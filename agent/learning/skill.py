"""A procedure as an Agent Skills folder, for people and other agents to read."""

import json
from pathlib import PurePosixPath

from agent.learning.desk import CODE_LENGTH, steps_of
from agent.learning.library import Version
from agent.recall.skills import document
from agent.recall.skills.sources import Bundle
from agent.safety.approvals import as_code

DATA = "assets/procedure.json"


def as_skill(version: Version) -> Bundle:
    procedure, name = version.procedure, document.canonical(version.procedure.name)
    metadata = {"version": str(procedure.version), "code": version.id[:CODE_LENGTH]}
    front = {"name": name, "description": procedure.description or name, "metadata": metadata}
    picks = [
        f"{{{fact}}} is {pick.json or pick.line or 'the whole'} of the result of step {pick.step}"
        for fact, pick in procedure.picks.items()
    ]
    parts = [
        # JSON is YAML too, and keeps any text as text.
        "\n".join(["---", *(f"{k}: {_json(v)}" for k, v in front.items()), "---"]),
        "Make these calls in order, with the request's own values in place of the braces. "
        "If a result is empty, cut off or an error, use your judgement instead.",
        as_code("\n".join(filter(None, [*steps_of(procedure), *picks, procedure.judge]))),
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
