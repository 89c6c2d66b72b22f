"""The interpreter. It does no I/O, so a live run, a replay and a dry run are the same code."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Any
from urllib.parse import quote

from agent.learning.procedure import shell
from agent.learning.procedure.model import SHELL, Procedure, ProcedureStep, map_leaves
from agent.learning.procedure.templates import NUMBER, names_in, render

NEAR_DAYS = 31


@dataclass(frozen=True)
class RunContext:
    """The time and place of a request."""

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
class StepCall:
    """A step with its values filled in."""

    step: ProcedureStep
    arguments: dict[str, Any]
    words: tuple[str, ...] = ()  # of a shell command: its script, then the values of $1, $2, ...


class Execution:
    """The state of one run of a procedure. Its methods may raise ProcedureStopped.

    For each step, make the call that `call` returns, and give its result to `add_result`.
    """

    def __init__(
        self, procedure: Procedure, values: Mapping[str, str], context: RunContext
    ) -> None:
        self.procedure = procedure
        self.values = context.values() | dict(values)
        self.results: list[str] = []

    def is_ready(self, step: ProcedureStep) -> bool:
        """False while the step needs a value from the result of an earlier step."""
        return names_in(step.text) & self.procedure.picks.keys() <= self.values.keys()

    def call(self, step: ProcedureStep) -> StepCall:
        if step.tool != SHELL:
            return StepCall(step, map_leaves(step.arguments, self._fill))
        command, words = shell.bind(step.arguments["command"], self._value)
        return StepCall(step, step.arguments | {"command": command}, words)

    def add_result(self, result: str) -> None:
        self.results.append(result)
        for name, pick in self.procedure.used_picks.items():
            if pick.step == len(self.results):
                self.values[name] = pick.read(result, self.values)

    def _value(self, placeholder: str) -> str:
        value = self.values[placeholder.lstrip("#%")]
        return quote(value, safe="") if placeholder[0] == "%" else value

    def _fill(self, template: Any) -> Any:
        if not isinstance(template, str):
            return template
        if is_url(template):
            return render(template, lambda placeholder: quote(self._value(placeholder)))
        text = render(template, self._value)
        if template.startswith("{#") and re.fullmatch(NUMBER, text):
            return float(text) if "." in text else int(text)
        return text


def is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))
