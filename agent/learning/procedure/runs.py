"""The records of runs, as learning reads and marks them. Each list has the latest first."""

import contextlib
import functools
import json
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any, Self

from agent.learning.procedure.interpreter import RunContext
from agent.records import SCAFFOLDING
from profiles.settings.zones import zone_named
from profiles.store.database import Database, Queries, Row, Transaction


@dataclass(frozen=True)
class RecordedCall:
    """One tool call of a recorded run, with its result."""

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
    """One row of `records`: a request, the calls made for it, and the reply."""

    request: str
    calls: tuple[RecordedCall, ...]
    reply: str
    context: RunContext
    id: int = 0
    key: str = ""
    profile: str = ""
    person: str = ""
    job: str = ""  # its turn's job_binding
    usable: bool = True  # it came with nothing but its request
    outcome: str = "unknown"
    model_calls: int = 0
    tokens: int = 0
    route: str = "agent"  # this and the rest are as in RoutingRecord
    version: str = ""
    fault: str = ""
    detail: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, record: Row, zone: tzinfo) -> Self:
        """Without the reads that a procedure made for it, if the agent had no use for them."""
        detail, calls = json.loads(record["detail"]), json.loads(record["calls"])
        first = detail.get("steps", 0) if detail.get("wasted") else 0
        if "zone" in detail:
            zone = zone_named(detail["zone"] or "UTC")
        return cls(
            request=record["input"],
            calls=tuple(RecordedCall.of(call, n) for n, call in enumerate(calls) if n >= first),
            reply=record["output"].strip(),
            context=RunContext(record["started_at"], zone, record["address"]),
            id=record["id"],
            key=record["run"],
            profile=record["profile"],
            person=record["person"],
            job=record["routine"],
            usable=bool(record["usable"]),
            outcome=record["outcome"],
            model_calls=record["model_calls"],
            tokens=record["input_tokens"] + record["output_tokens"],
            route=record["route"],
            version=record["procedure"],
            fault=record["fault"],
            detail=detail,
        )

    @property
    def skill(self) -> str:
        return str(self.detail.get("skill", ""))

    @property
    def wasted(self) -> bool:
        return bool(self.detail.get("wasted"))

    @functools.cached_property
    def steps(self) -> list[RecordedCall]:
        """The calls that worked, without the failed attempts and the tools in SCAFFOLDING."""
        return [call for call in self.calls if not call.failed and call.tool not in SCAFFOLDING]


async def pending_profiles(db: Queries) -> list[str]:
    return [row[0] for row in await db.all("SELECT DISTINCT profile FROM records WHERE pending")]


async def next_pending(db: Queries, profile: str) -> Row | None:
    query = "SELECT * FROM records WHERE profile = $1 AND pending ORDER BY id LIMIT 1"
    return await db.one(query, profile)


async def with_calls(db: Queries, last: RecordedRun, limit: int) -> list[Row]:
    query = """SELECT * FROM records WHERE profile = $1 AND calls <> '[]' AND id <= $2
               ORDER BY id DESC LIMIT $3"""
    return await db.all(query, last.profile, last.id, limit)


async def to_compare(db: Queries, run: RecordedRun, latest: int, unlearned: int) -> list[Row]:
    """The person's other runs that are usable and did not fail. For a job, only that job's."""
    query = """SELECT * FROM records
               WHERE profile = $1 AND person = $2 AND routine = $3 AND id <> $4 AND usable
               AND path <> '' AND route IN ('agent', 'reads') AND outcome IN ('success', 'unknown')
               {} ORDER BY id DESC LIMIT $5"""
    scope = run.profile, run.person, run.job, run.id
    rows = await db.all(query.format(""), *scope, latest)
    if unlearned:
        rows += await db.all(query.format("AND procedure = ''"), *scope, unlearned)
    return list({row["id"]: row for row in rows}.values())


async def was_asked_before(db: Queries, run: RecordedRun) -> bool:
    query = """SELECT 1 FROM (
                   SELECT input FROM records WHERE profile = $1 AND id < $2
                   ORDER BY id DESC LIMIT 200
               ) AS latest WHERE input = $3"""
    return bool(await db.one(query, run.profile, run.id, run.request))


async def is_unchanged(db: Queries, run: RecordedRun) -> bool:
    """False if it has since been erased, moved to another profile or made unusable."""
    query = "SELECT 1 FROM records WHERE id = $1 AND profile = $2 AND usable = $3"
    return bool(await db.value(query, run.id, run.profile, run.usable))


async def mark_counted(tx: Transaction, run: RecordedRun, detail: dict[str, Any]) -> Row | None:
    """Return the record, unless it has left the profile."""
    statement = """UPDATE records SET counted = TRUE, detail = $3 WHERE id = $1 AND profile = $2
                   RETURNING *"""
    return await tx.one(statement, run.id, run.profile, json.dumps(detail))


async def mark_processed(db: Database, record: Row) -> None:
    """The record stays pending if a person has rated it since it was read."""
    statement = "UPDATE records SET pending = FALSE WHERE id = $1 AND outcome = $2"
    await db.execute(statement, record["id"], record["outcome"])


async def mark_unusable(tx: Transaction, profile: str, version: str) -> None:
    """Keep the runs that are linked to this version from teaching anything again."""
    statement = "UPDATE records SET usable = FALSE WHERE profile = $1 AND procedure = $2"
    await tx.execute(statement, profile, version)


async def link(tx: Transaction, run: RecordedRun, version: str) -> None:
    """Link a run to the version whose calls it made, unless another version made its reads."""
    statement = "UPDATE records SET procedure = $2 WHERE id = $1 AND route = 'agent'"
    await tx.execute(statement, run.id, version)


async def successes(db: Queries, profile: str, limit: int) -> list[Row]:
    """The agent's own runs that made calls and are known to have worked."""
    query = """SELECT * FROM records WHERE profile = $1 AND outcome = 'success' AND path <> ''
               AND route = 'agent' ORDER BY id DESC LIMIT $2"""
    return await db.all(query, profile, limit)


async def requests_without_calls(db: Queries, profile: str, longest: int, limit: int) -> list[str]:
    query = """SELECT input FROM records WHERE profile = $1 AND calls = '[]' AND kind = 'chat'
               AND LENGTH(input) <= $2 ORDER BY id DESC LIMIT $3"""
    return [row[0] for row in await db.all(query, profile, longest, limit)]


async def of_session(db: Queries, profile: str, session: int, messages: int) -> list[Row | None]:
    """The records of the session's last `messages` messages. None is a run with no record."""
    query = """SELECT records.* FROM (
                   SELECT run, MAX(id) AS place FROM (
                       SELECT run, id FROM messages
                       WHERE profile = $1 AND session = $2 AND hidden IS NULL
                       ORDER BY id DESC LIMIT $3
                   ) AS latest GROUP BY run
               ) AS turns LEFT JOIN records USING (run) ORDER BY place DESC"""
    return [row if row["id"] else None for row in await db.all(query, profile, session, messages)]


async def of_unattended(
    db: Queries, profile: str, job: str, version: str, by_agent: int, stored: int
) -> list[Row]:
    """A job's runs, or else the tasks that are linked to a version.

    At most `by_agent` that the agent answered, and `stored` stored replies since the last of those.
    """
    scope = "routine = $2 AND routine <> ''" if job else "kind = 'task' AND procedure = $2"
    query = f"""SELECT * FROM records WHERE profile = $1 AND {scope} AND {{}}
                ORDER BY id DESC LIMIT $3"""
    key = job or version
    answered = await db.all(query.format("route <> 'match'"), profile, key, by_agent)
    since = answered[0]["id"] if answered else 0
    return [*await db.all(query.format("id > $4"), profile, key, stored, since), *answered]


async def latest_detail(db: Queries, profile: str, version: str) -> dict[str, Any]:
    """What routing recorded about the last run that is linked to this version."""
    query = """SELECT detail FROM records WHERE profile = $1 AND procedure = $2
               ORDER BY id DESC LIMIT 1"""
    return dict(json.loads(await db.value(query, profile, version) or "{}"))


async def outcomes(db: Queries, profile: str) -> dict[tuple[str, str], int]:
    """By version and outcome, the number of runs that the version answered or read for."""
    query = """SELECT procedure, outcome, COUNT(*) FROM records WHERE profile = $1
               AND route IN ('match', 'reads') GROUP BY procedure, outcome"""
    return {(row[0], row[1]): row[2] for row in await db.all(query, profile)}


async def by_key(db: Queries, run: str) -> Row | None:
    return await db.one("SELECT * FROM records WHERE run = $1", run)
