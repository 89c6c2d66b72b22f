"""The records of runs, read back."""

import contextlib
import functools
import json
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self

from agent.learning.procedure.interpreter import RunContext
from agent.records import SCAFFOLDING
from profiles.store.database import Row


@dataclass(frozen=True)
class RecordedCall:
    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool = False
    untrusted: bool = False
    seconds: float = 0
    round: int = 0  # calls of one round were chosen together, before any of their results

    @classmethod
    def of(cls, recorded: dict[str, Any], place: int = 0) -> Self:
        fields: dict[str, Any] = {"round": place, **recorded, "arguments": {}}
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            fields["arguments"] = dict(json.loads(recorded["arguments"]))
        return cls(**fields)


@dataclass(frozen=True)
class RecordedRun:
    request: str
    calls: tuple[RecordedCall, ...]
    reply: str
    context: RunContext
    id: int = 0
    key: str = ""
    job: str = ""  # the key of its JobBinding
    skill: str = ""
    outcome: str = "unknown"
    model_calls: int = 0
    tokens: int = 0

    @classmethod
    def of(cls, record: Row, zone: tzinfo) -> Self:
        """Without the reads that a procedure made for it, if the agent had no use for them."""
        detail, calls = json.loads(record["detail"]), json.loads(record["calls"])
        first = detail.get("steps", 0) if detail.get("wasted") else 0
        return cls(
            request=record["input"],
            calls=tuple(RecordedCall.of(call, n) for n, call in enumerate(calls) if n >= first),
            reply=record["output"].strip(),
            context=RunContext(record["started_at"], zone, record["address"]),
            id=record["id"],
            key=record["run"],
            job=record["routine"],
            skill=detail.get("skill", ""),
            outcome=record["outcome"],
            model_calls=record["model_calls"],
            tokens=record["input_tokens"] + record["output_tokens"],
        )

    @functools.cached_property
    def steps(self) -> list[RecordedCall]:
        """The way that worked, without the attempts that failed."""
        return [call for call in self.calls if not call.failed and call.tool not in SCAFFOLDING]
