"""A procedure: data for a small interpreter, never code. A change to one is a new version."""

import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from agent.learning.procedure.results import Pick
from agent.learning.procedure.slots import Slot
from agent.learning.procedure.templates import names_in
from agent.tool import Effect

SHELL = "terminal"
MAX_REQUEST = 500  # a longer message is matched with nothing


@dataclass(frozen=True)
class ProcedureStep:
    """One tool call of a procedure, with templates for its arguments."""

    tool: str
    arguments: dict[str, Any]  # each text is a template
    effect: Effect = Effect.READ
    pin: str = ""  # a digest of the tool's parameters
    online: bool = False  # a shell command that reads by a plain GET

    @property
    def text(self) -> str:
        return text_of(self.arguments)

    @property
    def runs_offline(self) -> bool:
        return self.tool == SHELL and self.effect is Effect.READ and not self.online


@dataclass(frozen=True, kw_only=True)
class Procedure:
    """The tool calls that answer one kind of request, and what they were learned from."""

    name: str = ""
    version: int = 1
    description: str = ""
    trigger: str  # the wording that it was learned from, or else the key of its job
    for_job: bool = False
    skill: str = ""  # the skill whose command it serves
    slots: dict[str, Slot] = field(default_factory=dict)
    steps: tuple[ProcedureStep, ...]  # the reads, and then any effects
    picks: dict[str, Pick] = field(default_factory=dict)

    exposed: bool = False  # the agent chose a step after it had read untrusted text
    receipt: str = ""  # a digest of the results, if a GET among them may be an action
    example: str
    example_values: dict[str, str] = field(default_factory=dict)
    evidence: tuple[str, ...] = ()  # the runs that it was learned from
    validated: tuple[str, ...] = ()  # the tests that it passed
    usual_calls: int = 0  # what those runs cost
    usual_tokens: int = 0

    @property
    def reads(self) -> tuple[ProcedureStep, ...]:
        return tuple(itertools.takewhile(lambda step: step.effect is Effect.READ, self.steps))

    @property
    def effects(self) -> tuple[ProcedureStep, ...]:
        return self.steps[len(self.reads) :]

    @property
    def needs_approval(self) -> bool:
        return self.exposed or bool(self.effects)

    @property
    def calls(self) -> list[tuple[str, dict[str, Any]]]:
        return [(step.tool, step.arguments) for step in self.steps]

    @property
    def text(self) -> str:
        return "\n".join(step.text for step in self.steps)

    @property
    def used_picks(self) -> dict[str, Pick]:
        used = names_in(self.text)
        return {name: pick for name, pick in self.picks.items() if name in used}

    @property
    def job_binding(self) -> str:
        """Its job's id, then what changes with that job's prompt and skills. Empty for a chat."""
        return self.trigger if self.for_job else ""

    @property
    def job_id(self) -> str | None:
        return self.trigger.partition("/")[0] if self.for_job else None

    def dump(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same JSON, with each of its leaves changed."""
    if isinstance(value, Mapping):
        return {key: map_leaves(each, change) for key, each in value.items()}
    if isinstance(value, list):
        return [map_leaves(each, change) for each in value]
    return change(value)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf of a JSON value, with its path. A list of one item is the same as that item."""
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from leaves(value[key], f"{path}/{key}")
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, path)
    elif value is not None:
        yield path, value


def text_of(arguments: Mapping[str, Any]) -> str:
    return "\n".join(str(leaf) for _, leaf in leaves(arguments))
