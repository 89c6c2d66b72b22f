"""The routing index: one profile's learned procedures, in the form that routing needs."""

import asyncio
import functools
from collections.abc import Mapping, Sequence
from datetime import UTC

from agent.learning.procedure import findings, runs
from agent.learning.procedure.model import MAX_REQUEST, text_of
from agent.learning.procedure.runs import RecordedRun
from agent.learning.procedure.store import ProcedureStore
from agent.learning.procedure.version import Version
from agent.learning.routing.matcher import Matcher, RouteMatch
from profiles.store.database import Queries

MAX_SUCCESSES = 50
MAX_OTHERS = 200
MAX_INDEXES = 256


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
        self.matcher = functools.cache(self._new_matcher)  # may block

    def serving(self, person: str) -> list[Version]:
        return [version for version in self.versions.values() if version.serves(person)]

    def for_job(self, key: str, person: str) -> RouteMatch | None:
        bound = (each for each in self.serving(person) if each.procedure.job_binding == key)
        return next((RouteMatch(version, key) for version in bound), None)

    def _new_matcher(self, person: str, skill: str) -> Matcher:
        asked = (version for version in self.serving(person) if not version.procedure.for_job)
        versions = [version for version in asked if version.procedure.skill == skill]
        return Matcher(versions, () if skill else self._others, any_words=bool(skill))


class IndexCache:
    """Each profile's routing index, kept until `stale` is set."""

    def __init__(self, db: Queries) -> None:
        self._db, self._loading, self.stale = db, asyncio.Lock(), asyncio.Event()
        self._indexes: dict[str, RoutingIndex] = {}
        self._with_learning: set[str] | None = None

    async def of(self, profile: str) -> RoutingIndex | None:
        """None, at no cost, if the profile has learned nothing."""
        async with self._loading:
            if self.stale.is_set():
                self.stale.clear()
                self._with_learning, self._indexes = None, {}
            if self._with_learning is None:
                query = """SELECT profile FROM procedures
                           UNION SELECT profile FROM findings WHERE kind = 'fix'
                           UNION SELECT profile FROM reactions JOIN records USING (run)"""
                self._with_learning = {row[0] for row in await self._db.all(query)}
            if profile in self._with_learning and profile not in self._indexes:
                if len(self._indexes) >= MAX_INDEXES:
                    del self._indexes[next(iter(self._indexes))]
                self._indexes[profile] = await self._load(profile)
            return self._indexes.get(profile)

    async def _load(self, profile: str) -> RoutingIndex:
        db, successes = self._db, []
        for record in await runs.successes(db, profile, MAX_SUCCESSES):
            run = RecordedRun.of(record, UTC)
            if not any(call.untrusted for call in run.calls[:-1]):
                calls = "; ".join(f"{c.tool}({text_of(c.arguments)!r})" for c in run.steps)
                successes.append((run.person, run.request, calls))
        others = await runs.requests_without_calls(db, profile, MAX_REQUEST, MAX_OTHERS)
        fixes = await findings.fixes(db, profile)
        return RoutingIndex(await ProcedureStore(db, profile).current(), others, successes, fixes)
