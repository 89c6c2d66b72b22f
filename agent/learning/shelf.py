"""What one profile has learned, in the form that routing needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from agent.learning.library import Library, Version
from agent.learning.procedure import text_of
from agent.learning.runs import Run
from agent.learning.slots import World, fold
from agent.learning.text import fixed, overlap, telling
from agent.learning.triggers import Matcher
from profiles.errors import HermesError
from profiles.profile import Profile
from profiles.store.database import Queries
from profiles.workspace import Workspace

MAX_SUCCESSES = 50
SHORTLISTED = 3
MIN_OVERLAP = 0.5


@dataclass(frozen=True)
class Hit:
    version: Version
    trigger: str
    values: dict[str, str]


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
        chat = [version for version in versions if not version.procedure.for_job]
        self._live = [version for version in chat if version.state == "live"]
        self._proven = Matcher(version.signature(proven=True) for version in self._live)
        self._watched = Matcher(version.signature(proven=False) for version in chat)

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
        hits = self._hits(self._proven, request, routine, world)
        hits = [hit for hit in hits if hit.version.state == "live"]
        return hits[0] if len(hits) == 1 else None

    def watching(self, request: str, routine: str, world: World) -> list[Hit]:
        """Each version that is to be compared with the agent on this request. May block."""
        hits = self._hits(self._watched, request, routine, world)
        return [h for h in hits if sum(other.version is h.version for other in hits) == 1]

    def like(self, request: str, person: str) -> list[Version]:
        """The live procedures that only read, and that share words with the request."""
        said = telling(request)
        scores = {
            version.id: max(overlap(telling(fixed(t)), said) for t in version.standing.streaks)
            for version in self._live
            if version.procedure.reads_only and version.serves(person)
        }
        best = sorted(scores, key=lambda each: -scores[each])[:SHORTLISTED]
        return [self.versions[each] for each in best if scores[each] >= MIN_OVERLAP]

    def _hits(self, matcher: Matcher, request: str, routine: str, world: World) -> list[Hit]:
        if routine:
            bound = (v for v in self.versions.values() if v.procedure.for_job)
            return [Hit(v, routine, {}) for v in bound if v.procedure.trigger == routine]
        found = [(self.versions[m.name], m) for m in matcher.readings(request, world)]
        return [Hit(version, m.trigger, spelled(version, m.values)) for version, m in found]


def spelled(version: Version, values: Mapping[str, str]) -> dict[str, str]:
    """A value from a closed list, as it was written in the runs that confirmed it."""
    slots, found = version.signature(proven=False).slots, dict(values)
    for name, value in values.items():
        if slots[name].kind == "seen" and value not in slots[name].values:
            found[name] = next((v for v in slots[name].values if fold(v) == fold(value)), value)
    return found


def world_of(profile: Profile, at: float) -> World:
    workspace = Workspace(profile)

    def has_path(path: str) -> bool:
        try:
            return workspace.resolve(path).exists()
        except (HermesError, OSError):
            return False

    return World(datetime.fromtimestamp(at, profile.zone).date(), has_path)
