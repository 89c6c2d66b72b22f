"""The lanes of the board, and the choice of one for a task without a model."""

import re
from collections.abc import Mapping

from profiles.base.errors import HermesError
from profiles.settings.work import WorkLane, WorkSettings

GENERAL = "general"  # takes what no other lane does
PLANNING = "planning"  # takes only the planning of goals
_KEYWORDS = {
    GENERAL: "",
    PLANNING: "",
    "frontend": "ui, css, html, react, vue, svelte, component, layout, button, stylesheet",
    "backend": "api, endpoint, server, service, auth, handler, route, queue, cache",
    "data": "sql, database, schema, migration, csv, etl, dataset, query, pipeline",
    "qa": "test, coverage, lint, regression, e2e, flaky",
}


def lanes_of(settings: WorkSettings) -> dict[str, WorkLane]:
    """The usual lanes with the operator's changes, and the operator's own."""
    lanes = {}
    for name in _KEYWORDS | settings.lanes:
        given = settings.lanes.get(name, WorkLane()).model_dump(exclude_unset=True)
        lane = WorkLane.model_validate({"keywords": _KEYWORDS.get(name, "")} | given)
        if lane.concurrency:
            lanes[name] = lane
        elif name in (GENERAL, PLANNING):
            raise HermesError(f"The lane {name} is needed. Raise work.lanes.{name}.concurrency.")
    return lanes


def route(lanes: Mapping[str, WorkLane], text: str, wanted: str = "") -> str:
    """The lane that is asked for, or else the one with the most of its words in the text."""
    choices = [name for name in lanes if name != PLANNING]
    if not wanted:
        return max(choices, key=lambda name: _matches(text, name, lanes[name]))
    if wanted.lower() not in choices:
        raise HermesError(f"There is no lane {wanted}. Use one of {', '.join(choices)}.")
    return wanted.lower()


def _matches(text: str, name: str, lane: WorkLane) -> int:
    words = () if name == GENERAL else (name, *lane.keywords)
    return sum(bool(re.search(rf"(?<!\w){re.escape(w)}s?(?!\w)", text, re.I)) for w in words)
