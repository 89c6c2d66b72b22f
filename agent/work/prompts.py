"""The prompts of builders and reviewers, and the parser of a model's JSON answer."""

import json
import re
from collections.abc import Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from agent.work.store import Goal, Task
from profiles.base.errors import HermesError

M = TypeVar("M", bound=BaseModel)
MAX_PASSED_ON = 8000
EARLIER_CALLS = "Calls of earlier attempts. Their effects stay, so check before you repeat one"


def section(title: str, text: str) -> str:
    return f"## {title}\n\n{text.strip()}" if text.strip() else ""


def joined(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def shortened(text: str, most: int = MAX_PASSED_ON) -> str:
    if len(text) <= most:
        return text
    left_out = f"\n[{len(text) - most:,} characters left out]\n"
    return text[: most // 2] + left_out + text[-most // 2 :]


def results_of(tasks: Sequence[Task]) -> str:
    return joined(*(f"### {task.title}\n\n{shortened(task.result)}" for task in tasks))


def assignment(task: Task, goal: Goal | None, needed: Sequence[Task]) -> str:
    """A task with no context is only its text, which a learned procedure can match."""
    return joined(
        task.text,
        section("Checks, which must all exit with 0", "\n".join(task.checks)),
        section("The goal that this task is one part of", joined(goal.text, goal.answers))
        if goal
        else "",
        section("Results of the tasks before it", results_of(needed)),
    )


def read_json(kind: type[M], text: str, what: str) -> M:
    """The object that ends the text. One before it may be a quotation, and never counts."""
    text = text.strip().removesuffix("```").rstrip()
    for start in re.finditer(r'\{\s*"', text):
        try:
            found = json.loads(text[start.start() :])
        except (ValueError, RecursionError):
            continue
        return validated(kind, found, what)
    raise HermesError(f"The {what} could not be read: the answer must end with one JSON object.")


def validated(kind: type[M], value: object, what: str) -> M:
    try:
        return kind.model_validate(value)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        raise HermesError(f"The {what} could not be read: {'; '.join(faults)}.") from None
