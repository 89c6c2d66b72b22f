"""`hermes audit`."""

from agent.safety.audit import latest
from hermes.cli.common import AsJson, Number, opened_home, print_rows
from profiles.errors import HermesError
from profiles.profile import OWNERS_PROFILE
from profiles.profiles import check_name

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
    async with opened_home() as household:
        named = profile is not None and check_name(profile) != OWNERS_PROFILE
        if named and not (household.home.profiles / str(profile)).is_dir():
            raise HermesError(f"There is no profile {profile}. See `hermes profile list`.")
        rows = await latest(household.db, profile, limit)
    for row in () if as_json else rows:
        if len(row["arguments"]) > _SHOWN_CHARACTERS:
            row["arguments"] = row["arguments"][:_SHOWN_CHARACTERS] + "…"
    columns = ["decided_at", "profile", "person", "decision", "tool", "arguments", "reason"]
    print_rows(rows, as_json, columns, "The guard has decided nothing yet.")
