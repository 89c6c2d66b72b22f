"""Records, read back."""

import contextlib
import functools
import json
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self

from agent.learning.interpreter import Scene
from agent.records import SCAFFOLDING
from profiles.store.database import Row


@dataclass(frozen=True)
class Called:
    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool = False
    untrusted: bool = False
    seconds: float = 0

    @classmethod
    def of(cls, recorded: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {**recorded, "arguments": {}}
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            fields["arguments"] = dict(json.loads(recorded["arguments"]))
        return cls(**fields)


@dataclass(frozen=True)
class Run:
    request: str
    calls: tuple[Called, ...]
    reply: str
    scene: Scene
    id: int = 0
    key: str = ""
    session: int | None = None
    routine: str = ""
    outcome: str = "unknown"
    model_calls: int = 0
    tokens: int = 0

    @classmethod
    def of(cls, record: Row, zone: tzinfo) -> Self:
        return cls(
            request=record["input"],
            calls=tuple(map(Called.of, json.loads(record["calls"]))),
            reply=record["output"].strip(),
            scene=Scene(record["started_at"], zone, record["address"]),
            id=record["id"],
            key=record["run"],
            session=record["session"],
            routine=record["routine"],
            outcome=record["outcome"],
            model_calls=record["model_calls"],
            tokens=record["input_tokens"] + record["output_tokens"],
        )

    @functools.cached_property
    def steps(self) -> list[Called]:
        """The way that worked, without the attempts that failed."""
        return [call for call in self.calls if not call.failed and call.tool not in SCAFFOLDING]

    @property
    def path(self) -> str:
        return " ".join(step.tool for step in self.steps)


@dataclass(frozen=True)
class Lesson:
    """A run, with the values that it gave a procedure's slots."""

    run: Run
    values: dict[str, str]
    phrasing: str = ""  # as a trigger, if it is not the procedure's own
