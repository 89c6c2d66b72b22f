"""Spending that follows an account to a new profile, so that unlinking resets no budget."""

from profiles.store.database import Transaction


async def carry(tx: Transaction, person: str, successor: str) -> None:
    """Count the person's latest day of spending against the successor too."""
    await tx.execute("DELETE FROM carried_usage WHERE spender = $1", successor)
    await tx.execute(
        """INSERT INTO carried_usage (spender, day, tokens, cost)
           SELECT $2, day, SUM(tokens), SUM(cost) FROM (
               SELECT day, input_tokens + output_tokens AS tokens, cost FROM usage
               WHERE spender = $1
               UNION ALL SELECT day, tokens, cost FROM carried_usage WHERE spender = $1
           ) AS spent GROUP BY day ORDER BY day DESC LIMIT 1""",
        person,
        successor,
    )
