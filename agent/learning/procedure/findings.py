"""Stored findings: recurring errors, their fixes, slowdowns and unlearned requests."""

from dataclasses import dataclass
from typing import Any, Literal

from agent.records import LEARNED_TOPIC
from profiles.store.database import Queries, Transaction

MAX_SUBJECT = 80


@dataclass(frozen=True)
class LearningFinding:
    """Something that learning has noticed, and that makes no procedure."""

    kind: Literal["error", "fix", "slowdown", "not learned"]
    subject: str
    text: str


def not_learned(request: str, reason: str) -> LearningFinding:
    return LearningFinding("not learned", _subject(request), f"Because {reason}.")


def _subject(request: str) -> str:
    return " ".join(request.split())[:MAX_SUBJECT]


async def findings_of(db: Queries, profile: str) -> list[dict[str, Any]]:
    rows = await db.all(
        """SELECT kind, subject, text, found_at FROM findings WHERE profile = $1
           ORDER BY found_at DESC""",
        profile,
    )
    return [dict(row) for row in rows]


async def fixes(db: Queries, profile: str) -> dict[str, str]:
    """The known fix for each error."""
    query = "SELECT subject, text FROM findings WHERE profile = $1 AND kind = 'fix'"
    return {row["subject"]: row["text"] for row in await db.all(query, profile)}


async def save(tx: Transaction, profile: str, finding: LearningFinding, now: float) -> None:
    if finding.kind in ("error", "fix"):  # an error and its fix replace each other
        await tx.execute(
            "DELETE FROM findings WHERE profile = $1 AND subject = $2 AND kind IN ('error', 'fix')",
            profile,
            finding.subject,
        )
        tx.signal(LEARNED_TOPIC)
    await tx.execute(
        """INSERT INTO findings VALUES ($1, $2, $3, $4, $5)
           ON CONFLICT (profile, kind, subject) DO UPDATE SET text = $4, found_at = $5""",
        profile,
        finding.kind,
        finding.subject,
        finding.text,
        now,
    )


async def clear(tx: Transaction, profile: str, request: str) -> None:
    """Delete the "not learned" finding of a request that has been learned after all."""
    statement = "DELETE FROM findings WHERE profile = $1 AND kind = 'not learned' AND subject = $2"
    await tx.execute(statement, profile, _subject(request))


async def delete(tx: Transaction, profile: str, subject: str) -> None:
    await tx.execute("DELETE FROM findings WHERE profile = $1 AND subject = $2", profile, subject)


async def expire(tx: Transaction, before: float) -> None:
    await tx.execute("DELETE FROM findings WHERE found_at < $1", before)
