"""One profile's procedures: every version, its state, and what it has earned."""

import contextlib
import functools
import json
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from agent.learning.procedure import Procedure, load_procedure
from agent.learning.results import digest
from agent.learning.triggers import Signature
from agent.records import CORRECTED, LEARNED_TOPIC, RECORDS_TOPIC, REJECTED
from profiles.store.database import Queries, Row, Transaction

AGREEMENTS = 3
FIRST_AUDIT = 10
LAST_AUDIT = 50
ROLLED_BACK = "a person rolled it back"

# shadow     the agent answers, and the procedure is compared with it
# waiting    it has agreed often enough, and needs a person's approval
# live       it answers
# suspended  it failed, and a new version may take its place
# paused     a person suspended it, and nothing takes its place
# retired    another version has taken its place
# recalled   it becomes live again if it passes a dry run
State = Literal["shadow", "waiting", "live", "suspended", "paused", "retired", "recalled"]
WATCHED = ("shadow", "waiting", "live")


@dataclass
class Standing:
    streaks: dict[str, int]  # for each trigger, the agreements in a row
    faithful: dict[str, bool] = field(default_factory=dict)  # by trigger: has it always agreed?
    confirmed: dict[str, list[str]] = field(default_factory=dict)  # further values, by slot
    proposed: dict[str, list[str]] = field(default_factory=dict)  # values that await an agreement
    answers: int = 0
    agreements: int = 0
    audits: int = 0
    disagreements: int = 0
    failed_checks: int = 0
    recent: list[bool] = field(default_factory=list)  # whether the latest runs passed their checks
    since_audit: int = 0
    last_agreed: int = 0  # a record's id

    @property
    def proven(self) -> list[str]:
        return [trigger for trigger, streak in self.streaks.items() if streak >= AGREEMENTS]

    @property
    def agreed(self) -> list[str]:
        return [trigger for trigger, always in self.faithful.items() if always]

    @property
    def tested(self) -> bool:
        """Whether its steps and its reply have agreed often enough, in whichever phrasings."""
        return sum(self.streaks.values()) >= AGREEMENTS

    @property
    def audit_due(self) -> bool:
        return self.since_audit + 1 >= min(FIRST_AUDIT * (1 + self.audits // 2), LAST_AUDIT)


@dataclass
class Version:
    id: str
    procedure: Procedure
    state: State
    reason: str
    standing: Standing
    approvers: frozenset[str]
    created_at: float

    @property
    def turned_down(self) -> bool:
        """By a person, and nothing has taken its place."""
        by_hand = self.state == "suspended" and self.reason in (CORRECTED, ROLLED_BACK)
        return by_hand or self.state == "paused"

    def signature(self, *, proven: bool) -> Signature:
        """What may be answered, or else all that is worth a comparison."""
        standing, slots = self.standing, {}
        for name, slot in self.procedure.slots.items():
            more = standing.confirmed.get(name, []) + standing.proposed.get(name, []) * (not proven)
            slots[name] = replace(slot, values=(*slot.values, *more))
        return Signature(self.id, tuple(standing.proven if proven else standing.streaks), slots)

    def spelled(self, values: Mapping[str, str]) -> dict[str, str]:
        slots = self.signature(proven=False).slots
        return {name: slots[name].spelled(value) for name, value in values.items()}

    def serves(self, person: str) -> bool:
        approved = person in self.approvers or not self.procedure.needs_approval
        return self.state == "live" and approved


@dataclass(frozen=True)
class Hit:
    """A version's reading of a request."""

    version: Version
    trigger: str
    values: dict[str, str]
    spliced: bool = False


@dataclass(frozen=True)
class Library:
    db: Queries
    profile: str

    async def versions(self) -> list[Version]:
        """The latest first."""
        return await self._read("ORDER BY created_at DESC, version DESC")

    async def watched(self) -> list[Version]:
        return await self._read(
            "AND state IN ('shadow', 'waiting', 'live') ORDER BY created_at DESC"
        )

    async def get(self, version: str) -> Version | None:
        return next(iter(await self._read("AND id = $2", version)), None)

    async def _read(self, condition: str, *values: object) -> list[Version]:
        query = f"SELECT * FROM procedures WHERE profile = $1 {condition}"
        if not (rows := await self.db.all(query, self.profile, *values)):
            return []
        approvals = await self.db.all(
            "SELECT procedure, person FROM procedure_approvals WHERE profile = $1", self.profile
        )
        return [_version(row, approvals) for row in rows]


def _version(row: Row, approvals: list[Row]) -> Version:
    return Version(
        id=row["id"],
        procedure=_loaded(row["body"]),
        state=row["state"],
        reason=row["reason"],
        standing=Standing(**json.loads(row["standing"])),
        approvers=frozenset(each[1] for each in approvals if each[0] == row["id"]),
        created_at=row["created_at"],
    )


_loaded = functools.lru_cache(maxsize=256)(load_procedure)


async def add(
    tx: Transaction, profile: str, procedure: Procedure, standing: Standing, now: float
) -> str:
    """Put a new version in shadow, in place of an earlier one that is still there."""
    version = digest(procedure.dump())
    await move(tx, profile, procedure.name, ("shadow", "waiting"), "retired")
    await tx.execute(
        """INSERT INTO procedures (profile, id, name, version, body, state, standing, created_at)
           VALUES ($1, $2, $3, $4, $5, 'shadow', $6, $7)""",
        *(profile, version, procedure.name, procedure.version, procedure.dump()),
        *(json.dumps(asdict(standing)), now),
    )
    return version


async def move(tx: Transaction, profile: str, name: str, old: Iterable[str], new: State) -> None:
    """Give a new state to those of a procedure's versions that are in one of the old ones."""
    for state in old:
        await tx.execute(
            "UPDATE procedures SET state = $4 WHERE profile = $1 AND name = $2 AND state = $3",
            *(profile, name, state, new),
        )
    tx.signal(LEARNED_TOPIC)


async def recall_earlier(tx: Transaction, profile: str, version: Version) -> int | None:
    """Have the worker try the last version to be live before this one. Returns its number."""
    name, number = version.procedure.name, version.procedure.version
    for each in await Library(tx, profile).versions():
        earlier = each.procedure.name == name and each.procedure.version < number
        wrong = each.standing.disagreements or each.reason in (CORRECTED, REJECTED, ROLLED_BACK)
        if earlier and each.standing.tested and not wrong:
            await tx.execute(
                "UPDATE procedures SET state = 'recalled' WHERE profile = $1 AND id = $2",
                *(profile, each.id),
            )
            tx.signal(RECORDS_TOPIC)
            return each.procedure.version
    return None


@contextlib.asynccontextmanager
async def changing(tx: Transaction, profile: str, version: str) -> AsyncIterator[Version | None]:
    """Yield the version as it is now, and save what is done to its state and its standing."""
    if (found := await Library(tx, profile).get(version)) is None:
        yield None
        return
    state, routing = found.state, _routing(found)
    yield found
    if found.state == "live" != state:
        await move(tx, profile, found.procedure.name, ("live", "suspended", "paused"), "retired")
    await tx.execute(
        """UPDATE procedures SET state = $3, reason = $4, standing = $5
           WHERE profile = $1 AND id = $2""",
        *(profile, version, found.state, found.reason, json.dumps(asdict(found.standing))),
    )
    if _routing(found) != routing:
        tx.signal(LEARNED_TOPIC)


def _routing(version: Version) -> object:
    signatures = [version.signature(proven=proven) for proven in (True, False)]
    return version.state, version.standing.audit_due, {**version.standing.faithful}, signatures
