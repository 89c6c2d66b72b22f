"""The interpreter. It does no I/O, so a live run, a replay and a dry run are the same code."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Any
from urllib.parse import quote

from agent.learning.procedure import shell
from agent.learning.procedure.model import SHELL, Procedure, ProcedureStep, mapped, text_of
from agent.learning.procedure.templates import NUMBER, names_in, render

NEAR_DAYS = 31


@dataclass(frozen=True)
class RunContext:
    """When and where a request is made."""

    at: float
    zone: tzinfo
    address: str

    @property
    def local(self) -> datetime:
        return datetime.fromtimestamp(self.at, self.zone)

    def values(self) -> dict[str, str]:
        """What a template may name besides its slots and picks."""
        return _days_around(self.local.date()) | {"chat": self.address, "zone": str(self.zone)}


@functools.lru_cache(maxsize=64)
def _days_around(today: date) -> dict[str, str]:
    offsets = range(-NEAR_DAYS, NEAR_DAYS + 1)
    return {f"today{n:+}" if n else "today": str(today + timedelta(n)) for n in offsets}


@dataclass(frozen=True)
class Call:
    """A step with its values filled in."""

    step: ProcedureStep
    arguments: dict[str, Any]
    words: tuple[str, ...] = ()  # of a shell command: its script, then the values of $1, $2, ...


class Execution:
    """One run of a procedure: make each step's `call`, and `take` its result. May raise Stop."""

    def __init__(
        self, procedure: Procedure, values: Mapping[str, str], context: RunContext
    ) -> None:
        self.procedure = procedure
        self.values = context.values() | dict(values)
        self.results: list[str] = []

    def is_ready(self, step: ProcedureStep) -> bool:
        """False while it waits for a value from an earlier step's result."""
        return names_in(text_of(step.arguments)) & self.procedure.picks.keys() <= self.values.keys()

    def call(self, step: ProcedureStep) -> Call:
        if step.tool != SHELL:
            return Call(step, mapped(step.arguments, self._fill))
        command, words = shell.bind(step.arguments["command"], self._value)
        return Call(step, step.arguments | {"command": command}, words)

    def take(self, result: str) -> None:
        self.results.append(result)
        needed = names_in("\n".join(text_of(step.arguments) for step in self.procedure.steps))
        for name, pick in self.procedure.picks.items():
            if pick.step == len(self.results) and name in needed:
                self.values[name] = pick.read(result, self.values)

    def _value(self, hole: str) -> str:
        value = self.values[hole.lstrip("#%")]
        return quote(value, safe="") if hole[0] == "%" else value

    def _fill(self, template: Any) -> Any:
        if not isinstance(template, str):
            return template
        if is_url(template):
            return render(template, lambda hole: quote(self._value(hole)))
        text = render(template, self._value)
        if template.startswith("{#") and re.fullmatch(NUMBER, text):
            return float(text) if "." in text else int(text)
        return text


def is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))
