"""A procedure: data for a small interpreter, never code. A change to one is a new version."""

import functools
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import TypeAdapter

from agent.learning.results import Expect, Pick
from agent.learning.slots import Slot
from agent.learning.text import counts_from_today, fixed, has_a_condition, names_a_day, numbers
from agent.tool import Effect

SHELL = "terminal"


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: dict[str, Any]  # each text is a template; "{#name}" stands for a JSON number
    effect: Effect = Effect.READ  # as the registry declared it: the drafter has no say
    pin: str = ""  # a digest of the tool's parameters
    expect: Expect | None = None
    keep: str = ""  # a JMESPath for the part of the result that the judging step is given


@dataclass(frozen=True, kw_only=True)
class Procedure:
    name: str = ""
    version: int = 1
    description: str = ""
    trigger: str  # the phrasing that it was learned from, or else the key of its job
    for_job: bool = False
    slots: dict[str, Slot] = field(default_factory=dict)
    steps: tuple[Step, ...]
    picks: dict[str, Pick] = field(default_factory=dict)

    reply: str = ""  # a template, unless there is a judging step
    verbatim: bool = False  # the agent always used these very words
    if_empty: str = ""  # the reply when the last result is empty
    judge: str | None = None  # how the model is to write the reply, from the results
    repeats: bool = False  # the job's agent reported again when nothing had changed

    remembered: str = ""  # a digest of the entries in memory that it may rest on
    exposed: bool = False  # the agent chose a step after it had read untrusted text
    example: str
    example_values: dict[str, str] = field(default_factory=dict)
    evidence: tuple[str, ...] = ()  # the runs that it was learned from
    validated: tuple[str, ...] = ()  # the tests that it passed
    usual_calls: int = 0  # what those runs cost
    usual_tokens: int = 0

    @property
    def reads_only(self) -> bool:
        return all(step.effect is Effect.READ for step in self.steps)

    @property
    def needs_approval(self) -> bool:
        return self.exposed or not self.reads_only

    @property
    def path(self) -> str:
        return " ".join(step.tool for step in self.steps)

    def asked_for(self) -> dict[tuple[int, str], str]:
        """The slot, for each step and parameter whose whole argument is one."""
        alone = {f"{{{number}{name}}}": name for name in self.slots for number in ("", "#")}
        return {
            (place, key): alone[each]
            for place, step in enumerate(self.steps)
            for key, each in step.arguments.items()
            if isinstance(each, str) and each in alone
        }

    def may_be_asked_as(self, trigger: str) -> bool:
        """False for a phrasing that is unsafe, however often it has agreed."""
        said, own = fixed(trigger), fixed(self.trigger)
        written = "\n".join([self.reply, *(text_of(step.arguments) for step in self.steps)])
        if has_a_condition(said) and not has_a_condition(own):
            return False
        if names_a_day(said) and counts_from_today(written):
            return False
        if set(numbers(own)).intersection(numbers(fixed(written))).difference(numbers(said)):
            return False  # "my last order" will not always be order 1234
        free = (name for name, slot in self.slots.items() if slot.kind == "quoted")
        return all(f'"{{{name}}}"' in trigger for name in free)

    def acts_like(self, other: "Procedure") -> bool:
        def conduct(each: Procedure) -> object:
            calls = [(step.tool, step.arguments) for step in each.steps]
            return each.trigger, calls, each.picks, each.reply, each.judge

        return conduct(self) == conduct(other)

    def dump(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)


def load_procedure(stored: str) -> Procedure:
    return _reader().validate_json(stored)


@functools.cache
def _reader() -> TypeAdapter[Procedure]:
    return TypeAdapter(Procedure)


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """The same JSON, with each of its leaves changed."""
    if isinstance(value, Mapping):
        return {key: mapped(each, change) for key, each in value.items()}
    return [mapped(each, change) for each in value] if isinstance(value, list) else change(value)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from leaves(each)
    elif value is not None:
        yield value


def text_of(arguments: Mapping[str, Any]) -> str:
    return "\n".join(map(str, leaves(arguments)))
