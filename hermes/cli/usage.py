"""`hermes usage`."""

from agent.usage import KEPT_DAYS, UsageStore
from hermes.cli.common import AsJson, opened_home, print_rows
from profiles.base.errors import HermesError


async def usage(*, days: int = 30, as_json: AsJson = False) -> None:
    """Show who spent what.

    Parameters
    ----------
    days
        How many days to add up, today included. A day ends at midnight UTC.
    """
    if not 1 <= days <= KEPT_DAYS:
        raise HermesError(f"--days takes a number from 1 to {KEPT_DAYS}, the days that are kept.")
    async with opened_home() as ctx:
        rows = await UsageStore(ctx.db, ctx.clock).report(days)
    columns = ["person", "calls", "input_tokens", "output_tokens", "job_tokens", "cost"]
    print_rows(rows, as_json, columns, "Nothing was spent in that time.")
