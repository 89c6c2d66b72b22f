"""Hints for the agent: procedures and successful runs like its request, and known fixes."""

import json
import re
from collections.abc import Mapping
from typing import Any

from agent.learning.procedure.model import leaves
from agent.learning.procedure.results import is_refusal
from agent.learning.procedure.templates import terms
from agent.learning.routing.index import RoutingIndex
from agent.records import RUN_PROCEDURE
from agent.turn import Turn

MAX_SUCCESSES = 2
MIN_OVERLAP = 0.5
MAX_SHOWN = 300
MAX_ERROR = 120


def hints_for(turn: Turn, index: RoutingIndex) -> str:
    """May block."""
    lines, wanted = [], terms(turn.request)
    for version in index.matcher(turn.identity.person, "").similar_to(turn.request):
        if (procedure := version.procedure).effects or version.id in turn.routing.withheld:
            continue
        call = {"name": procedure.name, "values": dict.fromkeys(procedure.slots, "…")}
        arguments = json.dumps({"name": RUN_PROCEDURE, "arguments": call}, ensure_ascii=False)
        lines.append(f'"{procedure.trigger}" has a tested procedure: use_tool {arguments}')
    scores = {}
    for person, request, calls in index.successes:
        if person == turn.identity.person and (theirs := terms(request)):
            scores[request, calls] = len(wanted & theirs) / max(len(wanted), len(theirs))
    near = sorted((s for s in scores if scores[s] >= MIN_OVERLAP), key=lambda s: -scores[s])
    for request, calls in near[:MAX_SUCCESSES]:
        lines.append(f'"{request[:MAX_SHOWN]}" was done well with: {calls[:MAX_SHOWN]}')
    return "\n".join(["[From earlier work, in case it helps:]", *lines]) if lines else ""


def error_of(tool: str, arguments: Mapping[str, Any], result: str) -> str:
    """The same text each time that an error recurs. Empty for a refusal, which has no fix."""
    lines = [line for line in result.splitlines() if line.strip() and not line.startswith("[")]
    if not lines or is_refusal(result):
        return ""
    error = lines[-1][: 2 * MAX_ERROR]
    for _, value in leaves(arguments):
        if isinstance(value, str) and len(value) > 2:
            error = error.replace(value, "…")
    return f"{tool}: {re.sub('[0-9]+', '#', error)[:MAX_ERROR]}"
