"""The interpreter. It does no I/O, so a live run, a replay and a dry run are the same code."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from urllib.parse import quote

from agent.learning import shell
from agent.learning.procedure import SHELL, Procedure, Step, mapped
from agent.learning.results import Stop, body, failure, is_empty, project
from agent.learning.text import NUMBER, holes, render
from agent.tool import Effect
from agent.turn import StepConstraints

NEAR_DAYS = 31
NOW_WITHIN_SECONDS = 300
MAX_MATERIAL = 40_000
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?|\b\d{10}\b")
_ABOUT_DAYS = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|\b(today|tomorrow|yesterday|overdue"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* \d)",
    re.IGNORECASE,
)
_CONFINED = re.compile(
    "Read-only file system|Permission denied|not permitted|unreachable|not resolve", re.IGNORECASE
)


@dataclass(frozen=True)
class Scene:
    """When and where a request is made."""

    at: float
    zone: tzinfo
    address: str

    def values(self) -> dict[str, str]:
        """What a template may name besides its slots and picks."""
        today = datetime.fromtimestamp(self.at, self.zone).date()
        offsets = range(-NEAR_DAYS, NEAR_DAYS + 1)
        days = {f"today{n:+}" if n else "today": str(today + timedelta(n)) for n in offsets}
        return days | {"chat": self.address, "zone": str(self.zone)}


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: dict[str, Any]
    bound: StepConstraints


class Execution:
    """For each step in turn: make its `call`, and `take` the result. Any method may raise Stop."""

    def __init__(self, procedure: Procedure, values: Mapping[str, str], scene: Scene) -> None:
        self.procedure, self._scene = procedure, scene
        self.values = scene.values() | dict(values)
        self.results: list[str] = []
        self.found_nothing = False

    def call(self, step: Step) -> Call:
        arguments, read_only = mapped(step.arguments, self._fill), step.effect is Effect.READ
        if step.tool != SHELL:
            return Call(step.tool, arguments, StepConstraints(read_only))
        command, words = shell.bind(step.arguments["command"], self.values)
        return Call(
            step.tool,
            arguments | {"command": command},
            StepConstraints(read_only, {command: words}),
        )

    def take(self, step: Step, result: str, *, failed: bool = False) -> None:
        if failed:
            raise failure(result)
        if step.tool == SHELL and step.effect is Effect.READ and _CONFINED.search(result):
            raise Stop("a command needs more than to read")
        self.results.append(result)
        last = len(self.results) == len(self.procedure.steps)
        if last and self.procedure.if_empty and is_empty(result):
            self.found_nothing = True
            return
        if step.expect:
            step.expect.check(result)
        for name, pick in self.procedure.picks.items():
            if pick.step == len(self.results):
                self.values[name] = pick.read(result, self.values)

    @property
    def needs_judging(self) -> bool:
        return self.procedure.judge is not None and not self.found_nothing

    def reply(self) -> str:
        template = self.procedure.if_empty if self.found_nothing else self.procedure.reply
        return render(template, self.values.__getitem__)

    def material(self, request: str) -> str:
        """All that a judging step is given of the results, and so all that decides its reply."""
        parts = []
        for step, result in zip(self.procedure.steps, self.results, strict=True):
            if step.keep and (kept := project(step.keep, result)) in (None, [], {}):
                raise Stop("a result no longer has the part that is kept")
            text = json.dumps(kept, ensure_ascii=False) if step.keep else body(result)
            parts.append(f"[Result of {step.tool}]\n{_MOMENT.sub(self._unless_now, text)}")
        if len(material := "\n\n".join(parts)) > MAX_MATERIAL:
            raise Stop("the results are too long for one small call", drift=False)
        # Without the date, the model can state no age that a stored reply would outlive.
        dated = _ABOUT_DAYS.search(material) or _ABOUT_DAYS.search(request)
        today = datetime.fromtimestamp(self._scene.at, self._scene.zone)
        return f"[Today is {today:%A %Y-%m-%d}]\n\n{material}" if dated else material

    def _unless_now(self, found: re.Match[str]) -> str:
        """A result's own timestamp would make it differ from every earlier one."""
        with contextlib.suppress(ValueError):
            if found[0].isdigit():
                readings = [float(found[0])]
            else:
                moment = datetime.fromisoformat(found[0])
                zones = [moment.tzinfo] if moment.tzinfo else [self._scene.zone, UTC]
                readings = [moment.replace(tzinfo=zone).timestamp() for zone in zones]
            if any(abs(at - self._scene.at) < NOW_WITHIN_SECONDS for at in readings):
                return "(now)"
        return found[0]

    def _fill(self, template: Any) -> Any:
        if not isinstance(template, str):
            return template
        if template.startswith("{#"):
            if not re.fullmatch(NUMBER, value := self.values[holes(template)[0][1:]]):
                raise Stop("a value is not a number", drift=False)
            return float(value) if "." in value else int(value)
        if is_url(template):
            return render(template, lambda name: quote(self.values[name]))
        return render(template, self.values.__getitem__)


def is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))
