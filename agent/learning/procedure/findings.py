"""Stored findings: recurring errors, their fixes, slowdowns and unlearned requests."""

from typing import Any, Literal, NamedTuple

from agent.records import LEARNED_TOPIC
from profiles.store.database import Queries, Transaction

MAX_SUBJECT = 80


class LearningFinding(NamedTuple):
    """Something that learning has noticed, and that makes no procedure."""

    kind: Literal["error", "fix", "slowdown", "not learned"]
    subject: str
    text: str


def subject_of(request: str) -> str:
    return " ".join(request.split())[:MAX_SUBJECT]


async def findings_of(db: Queries, profile: str) -> list[dict[str, Any]]:
    query = """SELECT kind, subject, text, found_at FROM findings WHERE profile = $1
               ORDER BY found_at DESC"""
    return [dict(row) for row in await db.all(query, profile)]


async def fixes(db: Queries, profile: str) -> dict[str, str]:
    """The known fix for each error."""
    query = "SELECT subject, text FROM findings WHERE profile = $1 AND kind = 'fix'"
    return {row["subject"]: row["text"] for row in await db.all(query, profile)}


async def save(tx: Transaction, profile: str, finding: LearningFinding, now: float) -> None:
    """It replaces what was found on its subject before, as a fix replaces its error."""
    await delete(tx, profile, finding.subject)
    await tx.execute("INSERT INTO findings VALUES ($1, $2, $3, $4, $5)", profile, *finding, now)
    if finding.kind in ("error", "fix"):
        tx.signal(LEARNED_TOPIC)


async def delete(tx: Transaction, profile: str, subject: str) -> None:
    await tx.execute("DELETE FROM findings WHERE profile = $1 AND subject = $2", profile, subject)


async def expire(tx: Transaction, before: float) -> None:
    await tx.execute("DELETE FROM findings WHERE found_at < $1", before)
