"""Savings: the model calls and tokens that procedures have avoided, less those they have spent."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from profiles.store.database import Queries, Transaction

_ADD = """INSERT INTO savings VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
          ON CONFLICT (profile, day, name) DO UPDATE SET answers = savings.answers + $4,
              avoided_calls = savings.avoided_calls + $5,
              avoided_tokens = savings.avoided_tokens + $6,
              spent_calls = savings.spent_calls + $7, spent_tokens = savings.spent_tokens + $8"""
_NET = """CAST(SUM(answers) AS BIGINT) AS answers,
          CAST(SUM(avoided_calls - spent_calls) AS BIGINT) AS calls_saved,
          CAST(SUM(avoided_tokens - spent_tokens) AS BIGINT) AS tokens_saved,
          CAST(SUM(spent_calls) AS BIGINT) AS calls_spent,
          CAST(SUM(spent_tokens) AS BIGINT) AS tokens_spent"""


class Saving(NamedTuple):
    """What the agent alone would have spent on a run, and what was spent."""

    answers: int = 0
    avoided_calls: int = 0
    avoided_tokens: int = 0
    spent_calls: int = 0
    spent_tokens: int = 0


async def add(tx: Transaction, profile: str, at: float, name: str, saving: Saving) -> None:
    if any(saving):
        await tx.execute(_ADD, profile, str(datetime.fromtimestamp(at, UTC).date()), name, *saving)


async def merge(tx: Transaction, source: str, target: str) -> None:
    for row in await tx.all("DELETE FROM savings WHERE profile = $1 RETURNING *", source):
        await tx.execute(_ADD, target, *(row[key] for key in ("day", "name", *Saving._fields)))


async def by_day(db: Queries, profile: str = "", since: str = "") -> list[dict[str, Any]]:
    """For one profile or for all, from the UTC day `since` (YYYY-MM-DD) on, the earliest first."""
    query = f"""SELECT day, {_NET} FROM savings WHERE $1 IN (profile, '') AND day >= $2
                GROUP BY day ORDER BY day"""
    return [dict(row) for row in await db.all(query, profile, since)]


async def by_name(db: Queries, profile: str) -> dict[str, dict[str, Any]]:
    query = f"SELECT name, {_NET} FROM savings WHERE profile = $1 GROUP BY name"
    return {row["name"]: dict(row) for row in await db.all(query, profile)}
