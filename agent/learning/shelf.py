"""What one profile has learned, in the form that routing needs."""

import functools
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Self

from agent.learning.library import Hit, Library, Version
from agent.learning.procedure import text_of
from agent.learning.runs import Run
from agent.learning.slots import World
from agent.learning.splicing import Splicer
from agent.learning.text import fixed, overlap, telling
from agent.learning.triggers import Matcher
from profiles.errors import HermesError
from profiles.profile import Profile
from profiles.store.database import Queries
from profiles.workspace import Workspace

MAX_SUCCESSES = 50
SHORTLISTED = 3
MIN_OVERLAP = 0.5


class Shelf:
    def __init__(
        self,
        versions: Sequence[Version],
        successes: Sequence[tuple[str, str]] = (),
        fixes: Mapping[str, str] | None = None,
    ) -> None:
        self.versions = {version.id: version for version in versions}
        self.successes = successes  # a request, and the calls that answered it
        self.fixes = fixes or {}  # by error
        self._for_chat = [version for version in versions if not version.procedure.for_job]
        self._live = [version for version in self._for_chat if version.state == "live"]

    @classmethod
    async def load(cls, db: Queries, profile: str) -> Self:
        records = await db.all(
            """SELECT * FROM records WHERE profile = $1 AND outcome = 'success' AND path <> ''
               AND route = 'agent' ORDER BY id DESC LIMIT $2""",
            *(profile, MAX_SUCCESSES),
        )
        successes = [
            (run.request, "; ".join(f"{s.tool}({text_of(s.arguments)!r})" for s in run.steps))
            for run in (Run.of(record, UTC) for record in records)
            if not any(call.untrusted for call in run.calls[:-1])
        ]
        fixes = await db.all(
            "SELECT subject, text FROM findings WHERE profile = $1 AND kind = 'fix'", profile
        )
        versions = await Library(db, profile).watched()
        return cls(versions, successes, {row[0]: row[1] for row in fixes})

    def match(self, request: str, routine: str, world: World) -> Hit | None:
        """Tier 0: the one live procedure that reads the whole request. May block."""
        if routine:
            hits = [hit for hit in self._bound_to(routine) if hit.version.state == "live"]
        else:
            hits = self._read(self._proven, request, world) or self._spliced(request, world)
        return hits[0] if len(hits) == 1 else None

    def watching(self, request: str, routine: str, world: World) -> list[Hit]:
        """Each version that is to be compared with the agent on this request. May block."""
        hits = self._bound_to(routine) if routine else self._readings(request, world)
        return [h for h in hits if sum(other.version is h.version for other in hits) == 1]

    def like(self, request: str, person: str) -> list[Version]:
        """The live procedures that only read, and that share words with the request."""
        said = telling(request)
        scores = {
            version.id: max(overlap(wanted, said) for wanted in self._subjects[version.id])
            for version in self._live
            if version.procedure.reads_only and version.serves(person)
        }
        best = sorted(scores, key=lambda each: -scores[each])[:SHORTLISTED]
        return [self.versions[each] for each in best if scores[each] >= MIN_OVERLAP]

    @functools.cached_property
    def _proven(self) -> Matcher:
        return Matcher(version.signature(proven=True) for version in self._live)

    @functools.cached_property
    def _watched(self) -> Matcher:
        return Matcher(version.signature(proven=False) for version in self._for_chat)

    @functools.cached_property
    def _splicer(self) -> Splicer:
        return Splicer(self._for_chat)

    @functools.cached_property
    def _subjects(self) -> dict[str, list[set[str]]]:
        return {v.id: [telling(fixed(t)) for t in v.standing.streaks] for v in self._live}

    def _bound_to(self, routine: str) -> list[Hit]:
        jobs = (version for version in self.versions.values() if version.procedure.for_job)
        return [Hit(job, routine, {}) for job in jobs if job.procedure.trigger == routine]

    def _read(self, matcher: Matcher, request: str, world: World) -> list[Hit]:
        found = [(self.versions[m.name], m) for m in matcher.readings(request, world)]
        return [Hit(version, m.trigger, version.spelled(m.values)) for version, m in found]

    def _readings(self, request: str, world: World) -> list[Hit]:
        hits = [*self._read(self._watched, request, world), *self._splicer.readings(request, world)]
        return list({(hit.version.id, *sorted(hit.values.items())): hit for hit in hits}.values())

    def _spliced(self, request: str, world: World) -> list[Hit]:
        """Being less sure than a proven phrasing, it must be the only reading that anyone has."""
        match self._splicer.readings(request, world):
            case [hit] if hit.version.state == "live" and self._readings(request, world) == [hit]:
                return [hit] * hit.version.standing.faithful.get(hit.trigger, True)
        return []


def world_of(profile: Profile, at: float) -> World:
    workspace = Workspace(profile)

    def has_path(path: str) -> bool:
        try:
            return workspace.resolve(path).exists()
        except (HermesError, OSError):
            return False

    return World(datetime.fromtimestamp(at, profile.zone).date(), has_path)
