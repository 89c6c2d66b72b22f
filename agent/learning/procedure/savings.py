"""Savings: the model calls and tokens that procedures have avoided, less those they have spent."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from profiles.store.database import Queries, Transaction

_NET = """CAST(SUM(answers) AS BIGINT) AS answers,
          CAST(SUM(avoided_calls - spent_calls) AS BIGINT) AS calls_saved,
          CAST(SUM(avoided_tokens - spent_tokens) AS BIGINT) AS tokens_saved,
          CAST(SUM(spent_calls) AS BIGINT) AS calls_spent,
          CAST(SUM(spent_tokens) AS BIGINT) AS tokens_spent"""


@dataclass(frozen=True)
class Cost:
    calls: int = 0
    tokens: int = 0


NO_COST = Cost()


async def count(
    tx: Transaction,
    profile: str,
    at: float,
    name: str,
    *,
    spent: Cost,
    avoided: Cost = NO_COST,
    answers: int = 0,
) -> None:
    if spent == avoided == NO_COST and not answers:
        return
    await tx.execute(
        """INSERT INTO savings VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
           ON CONFLICT (profile, day, name) DO UPDATE SET answers = savings.answers + $4,
               avoided_calls = savings.avoided_calls + $5,
               avoided_tokens = savings.avoided_tokens + $6,
               spent_calls = savings.spent_calls + $7, spent_tokens = savings.spent_tokens + $8""",
        profile,
        datetime.fromtimestamp(at, UTC).date().isoformat(),
        name,
        answers,
        avoided.calls,
        avoided.tokens,
        spent.calls,
        spent.tokens,
    )


async def merge(tx: Transaction, source: str, target: str) -> None:
    await tx.execute(
        """INSERT INTO savings
           SELECT $2, day, name, answers, avoided_calls, avoided_tokens, spent_calls, spent_tokens
           FROM savings WHERE profile = $1
           ON CONFLICT (profile, day, name) DO UPDATE
           SET answers = savings.answers + excluded.answers,
               avoided_calls = savings.avoided_calls + excluded.avoided_calls,
               avoided_tokens = savings.avoided_tokens + excluded.avoided_tokens,
               spent_calls = savings.spent_calls + excluded.spent_calls,
               spent_tokens = savings.spent_tokens + excluded.spent_tokens""",
        source,
        target,
    )
    await tx.execute("DELETE FROM savings WHERE profile = $1", source)


async def by_day(db: Queries, profile: str | None = None, since: str = "") -> list[dict[str, Any]]:
    """For one profile or for all, from the UTC day `since` (YYYY-MM-DD) on, the earliest first."""
    rows = await db.all(
        f"""SELECT day, {_NET} FROM savings WHERE $1 IN (profile, '') AND day >= $2
            GROUP BY day ORDER BY day""",
        profile or "",
        since,
    )
    return [dict(row) for row in rows]


async def by_name(db: Queries, profile: str) -> dict[str, dict[str, Any]]:
    query = f"SELECT name, {_NET} FROM savings WHERE profile = $1 GROUP BY name"
    return {row["name"]: dict(row) for row in await db.all(query, profile)}
