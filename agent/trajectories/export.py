"""The export of one profile's records, as one line of training data each."""

import hashlib
import json
from collections import Counter
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from agent import records
from agent.learning.procedure.runs import RecordedCall, RecordedRun
from agent.learning.procedure.store import ProcedureStore
from agent.learning.procedure.templates import wording_of
from agent.learning.procedure.version import Version
from agent.registry import USE_TOOL
from agent.trajectories import sharegpt
from agent.trajectories.rewards import rewards
from agent.turn import Ending
from profiles.context import HomeContext
from profiles.secrets.shapes import without_credentials
from profiles.store.database import Row

PAGE = 100
FINDER = "find_tools"  # of no use in a conversation that lists its tools and calls them by name


@dataclass
class Export:
    """One export: it yields the lines, and counts the records that it skips."""

    ctx: HomeContext
    profile: str
    outcomes: Collection[str]
    schemas: Mapping[str, Mapping[str, Any]]  # of every tool, by name
    common: Collection[str]  # the tools that every conversation lists
    left_out: Counter[str] = field(default_factory=Counter)  # by reason

    async def lines(self) -> AsyncIterator[dict[str, Any]]:
        """The latest first."""
        versions = {v.id: v for v in await ProcedureStore(self.ctx.db, self.profile).versions()}
        seen = set[bytes]()
        async for record in records.newest_first(self.ctx.db, self.profile, PAGE):
            if record["route"] != "agent":
                self.left_out["made by a procedure"] += 1
            elif record["outcome"] not in self.outcomes:
                self.left_out[f"with the outcome {record['outcome']}"] += 1
            elif (line := self._line(record, versions.get(record["procedure"]))) is None:
                self.left_out["with nothing asked or nothing done"] += 1
            elif (key := _fingerprint(line["conversations"])) in seen:
                self.left_out["the same as a later one"] += 1
            else:
                seen.add(key)
                yield line

    def _line(self, record: Row, version: Version | None) -> dict[str, Any] | None:
        # After any other ending, the output is the gateway's notice and not the model's words.
        replied = record["ending"] in (Ending.ANSWERED, Ending.CUT_SHORT)
        calls = [c for c in map(_direct, json.loads(record["calls"])) if c["tool"] != FINDER]
        run, made = RecordedRun.of(record, UTC), tuple(map(RecordedCall.of, calls))
        run = replace(run, calls=made, reply=run.reply if replied else "")
        if not run.request.strip() or not (run.calls or run.reply):
            return None
        listed = {*self.common, *(call.tool for call in made)} - {FINDER}
        schemas = [self.schemas[name] for name in sorted(listed & self.schemas.keys())]
        # No null, empty list or varying key: `datasets` fixes a column's type by its first lines.
        return {
            "conversations": [
                sharegpt.system_turn(schemas, self.ctx.redact),
                *sharegpt.turns(run.request, calls, run.reply, self._redact),
            ],
            "timestamp": datetime.fromtimestamp(run.context.at, UTC).isoformat(timespec="seconds"),
            "completed": record["ending"] == Ending.ANSWERED,
            "kind": record["kind"],
            "outcome": run.outcome,
            "untrusted": bool(record["untrusted"]),
            "api_calls": run.model_calls,
            "tokens": run.tokens,
            "tool_calls": len(made),
            "tool_errors": sum(call.failed for call in made),
            "rewards": rewards(run, version),
        }

    def _redact(self, text: str) -> str:
        return without_credentials(self.ctx.redact(text))


def _direct(call: dict[str, Any]) -> dict[str, Any]:
    """A record names `use_tool` only where the arguments that it was to pass on were broken."""
    if call["tool"] == USE_TOOL.name:
        match RecordedCall.of(call).arguments:
            case {"name": str(name), "arguments": str(broken)}:
                return call | {"tool": name, "arguments": broken}
    return call


def _fingerprint(conversation: list[dict[str, str]]) -> bytes:
    _, request, *rest = (turn["value"] for turn in conversation)
    return hashlib.sha256(json.dumps([wording_of(request, {}), *rest]).encode()).digest()
