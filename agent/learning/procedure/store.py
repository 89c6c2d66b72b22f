"""Storage of procedures: every version, with its state and its stats."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from pydantic import TypeAdapter

from agent.learning.procedure.model import Procedure
from agent.learning.procedure.results import digest
from agent.learning.procedure.version import State, Version, VersionStats
from agent.records import LEARNED_TOPIC
from profiles.store.database import Queries, Transaction

_load_procedure = functools.lru_cache(maxsize=1024)(TypeAdapter(Procedure).validate_json)
_load_stats = TypeAdapter(VersionStats).validate_json


@dataclass(frozen=True)
class ProcedureStore:
    """A reader of one profile's versions. Each list has the latest first."""

    db: Queries
    profile: str

    async def versions(self) -> list[Version]:
        return await self._read("")

    async def current(self) -> list[Version]:
        return await self._read("AND state <> 'retired'")

    async def get(self, version: str) -> Version | None:
        return next(iter(await self._read("AND id = $2", version)), None)

    async def named(self, name: str) -> list[Version]:
        return await self._read("AND name = $2", name)

    async def _read(self, condition: str, *values: object) -> list[Version]:
        query = f"""SELECT * FROM procedures WHERE profile = $1 {condition}
                    ORDER BY created_at DESC, version DESC"""
        if not (rows := await self.db.all(query, self.profile, *values)):
            return []
        approvers = defaultdict(set)
        query = "SELECT procedure, person FROM procedure_approvals WHERE profile = $1"
        for approval in await self.db.all(query, self.profile):
            approvers[approval["procedure"]].add(approval["person"])
        return [
            Version(
                id=row["id"],
                procedure=_load_procedure(row["body"]),
                person=row["person"],
                state=row["state"],
                stats=_load_stats(row["standing"]),
                created_at=row["created_at"],
                reason=row["reason"],
                approvers=frozenset(approvers[row["id"]]),
            )
            for row in rows
        ]


@dataclass(frozen=True)
class ProcedureEditor(ProcedureStore):
    """The store in a transaction. A read locks the profile, so that what it gave can be saved."""

    db: Transaction

    async def add(
        self, person: str, procedure: Procedure, stats: VersionStats, now: float
    ) -> Version:
        """Store a new version, which is live at once unless it needs approval."""
        state: State = "waiting" if procedure.needs_approval else "live"
        replaced = ("waiting",) if procedure.needs_approval else ("waiting", "live", "suspended")
        await self.change_state(procedure.name, replaced, "retired")
        version = Version(digest(procedure.dump()), procedure, person, state, stats, now)
        identity = self.profile, version.id, procedure.name, procedure.version, person
        statement = """INSERT INTO procedures
                           (profile, id, name, version, person, body, state, standing, created_at)
                       VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"""
        await self.db.execute(statement, *identity, procedure.dump(), state, _dump(stats), now)
        return version

    async def save(self, version: Version) -> None:
        """Store its state and its stats. A version that becomes live retires the others."""
        before = await self.get(version.id)
        if before and _routing_inputs(before) != _routing_inputs(version):
            self.db.signal(LEARNED_TOPIC)
            if version.state == "live" != before.state:
                replaced = ("live", "suspended", "paused")
                await self.change_state(version.procedure.name, replaced, "retired")
        statement = """UPDATE procedures SET state = $3, reason = $4, standing = $5
                       WHERE profile = $1 AND id = $2"""
        changed = version.state, version.reason, _dump(version.stats)
        await self.db.execute(statement, self.profile, version.id, *changed)

    async def change_state(self, name: str, old: Iterable[str], new: State) -> None:
        """Give the state `new` to each of a procedure's versions whose state is in `old`."""
        statement = """UPDATE procedures SET state = $4
                       WHERE profile = $1 AND name = $2 AND state = $3"""
        for state in old:
            await self._write(statement, name, state, new)

    async def approve(self, version: Version, person: str) -> None:
        statement = "INSERT INTO procedure_approvals VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        await self._write(statement, version.id, person)

    async def delete(self, version: Version) -> None:
        await self._write("DELETE FROM procedures WHERE profile = $1 AND id = $2", version.id)
        statement = "DELETE FROM procedure_approvals WHERE profile = $1 AND procedure = $2"
        await self._write(statement, version.id)

    async def retire_name_clashes(self, target: str) -> None:
        """Rename and retire each procedure whose name `target` has too, so that one answers."""
        statement = """UPDATE procedures SET name = $3, body = $4, state = 'retired'
                       WHERE profile = $1 AND id = $2"""
        query = """SELECT id, name, body FROM procedures WHERE profile = $1
                   AND name IN (SELECT name FROM procedures WHERE profile = $2)"""
        for row in await self.db.all(query, self.profile, target):
            name = f"{row['name']}-{self.profile}"
            # Edited as JSON, since an older version has fields that Procedure would drop.
            body = json.dumps(json.loads(row["body"]) | {"name": name}, ensure_ascii=False)
            await self._write(statement, row["id"], name, body)

    async def _read(self, condition: str, *values: object) -> list[Version]:
        await self.db.lock(self.profile)
        return await super()._read(condition, *values)

    async def _write(self, statement: str, *values: object) -> None:
        await self.db.execute(statement, self.profile, *values)
        self.db.signal(LEARNED_TOPIC)


def _dump(stats: VersionStats) -> str:
    return json.dumps(asdict(stats))


def _routing_inputs(version: Version) -> object:
    stats = version.stats
    return version.state, [*stats.wordings], stats.misses, stats.varied, version.slots
