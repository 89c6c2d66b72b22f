"""Token buckets that all workers draw on."""

from profiles.context import HomeContext


async def reserve(ctx: HomeContext, key: str, per_second: float, burst: float) -> float:
    """Take a token, and return the seconds to wait before using it."""
    now = ctx.clock.now()
    (row,) = await ctx.db.execute_promptly(
        """INSERT INTO rates (key, full_at) VALUES ($1, $2::float8 + $3)
           ON CONFLICT (key) DO UPDATE SET full_at = GREATEST(rates.full_at, $2) + $3
           RETURNING full_at""",
        key,
        now,
        1 / per_second,
    )
    return max(0, float(row["full_at"]) - now - burst / per_second - 1e-6)
