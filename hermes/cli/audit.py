"""`hermes audit`."""

from agent.safety.audit import latest
from hermes.cli.common import AsJson, Number, opened_home, print_rows, require_profile

_SHOWN_CHARACTERS = 60


async def audit(
    *,
    profile: str | None = None,
    limit: Number = 100,
    as_json: AsJson = False,
) -> None:
    """Show what the guard allowed, asked about and refused.

    Parameters
    ----------
    profile
        Show only this profile's.
    limit
        Show at most this many of the latest.
    """
    async with opened_home() as ctx:
        if profile is not None:
            require_profile(ctx.home, profile)
        rows = await latest(ctx.db, profile, limit)
    for row in () if as_json else rows:
        if len(row["arguments"]) > _SHOWN_CHARACTERS:
            row["arguments"] = row["arguments"][:_SHOWN_CHARACTERS] + "…"
    columns = ["decided_at", "profile", "person", "decision", "tool", "arguments", "reason"]
    print_rows(rows, as_json, columns, "The guard has decided nothing yet.")
