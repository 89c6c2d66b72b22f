"""The routing index: one profile's learned procedures, in the form that routing needs."""

import functools
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Self

from agent.learning.procedure import findings, runs
from agent.learning.procedure.model import MAX_REQUEST, text_of
from agent.learning.procedure.runs import RecordedRun
from agent.learning.procedure.slots import PathExists
from agent.learning.procedure.store import ProcedureStore, Version
from agent.learning.routing.matcher import Matcher, RouteMatch
from profiles.store.database import Queries

MAX_SUCCESSES = 50
MAX_OTHERS = 200


class RoutingIndex:
    """A profile's live versions, and the hints for its agent."""

    def __init__(
        self,
        versions: Sequence[Version],
        others: Sequence[str] = (),
        successes: Sequence[tuple[str, str, str]] = (),
        fixes: Mapping[str, str] | None = None,
    ) -> None:
        self.versions = {version.id: version for version in versions if version.state == "live"}
        self.successes = successes  # a person, their request, and the calls that answered it
        self.fixes = fixes or {}  # by error
        self._others = others  # requests that took no call
        self._matcher = functools.cache(self._new_matcher)

    @classmethod
    async def load(cls, db: Queries, profile: str) -> Self:
        records = await runs.successes(db, profile, MAX_SUCCESSES)
        successes = [
            (
                record["person"],
                run.request,
                "; ".join(f"{s.tool}({text_of(s.arguments)!r})" for s in run.steps),
            )
            for record, run in ((record, RecordedRun.of(record, UTC)) for record in records)
            if not any(call.untrusted for call in run.calls[:-1])
        ]
        others = await runs.requests_without_calls(db, profile, MAX_REQUEST, MAX_OTHERS)
        fixes = await findings.fixes(db, profile)
        return cls(await ProcedureStore(db, profile).current(), others, successes, fixes)

    def for_job(self, key: str, person: str) -> RouteMatch | None:
        bound = (v for v in self.versions.values() if v.procedure.for_job and v.serves(person))
        return next((RouteMatch(v, key) for v in bound if v.procedure.trigger == key), None)

    def match(self, request: str, person: str, skill: str, exists: PathExists) -> RouteMatch | None:
        """The version whose reads should come first. May block."""
        if not 0 < len(request) <= MAX_REQUEST:
            return None
        return self._matcher(person, skill).match(request, exists)

    def similar_to(self, request: str, person: str) -> list[Version]:
        """The versions that only read, and whose wordings share words with the request."""
        alike = self._matcher(person, "").similar_to(request[:MAX_REQUEST])
        return [version for version in alike if not version.procedure.effects]

    def _new_matcher(self, person: str, skill: str) -> Matcher:
        served = (v for v in self.versions.values() if v.serves(person))
        versions = [v for v in served if not v.procedure.for_job and v.procedure.skill == skill]
        return Matcher(versions, () if skill else self._others, any_words=bool(skill))
