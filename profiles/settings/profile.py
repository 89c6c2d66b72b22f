"""The settings in a profile's own config.yaml."""

import difflib
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator

from profiles.settings.fields import Section


def check_zone(name: str) -> str:
    """The zone's IANA name, given that or its city in any case."""
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        zones = sorted(available_timezones(), key=len, reverse=True)
        known = {key.lower(): zone for zone in zones for key in (zone.rpartition("/")[2], zone)}
    wanted = name.lower().replace(" ", "_")
    if wanted in known:
        return known[wanted]
    nearest = [known[key] for key in difflib.get_close_matches(wanted, known, n=1)]
    raise ValueError(f"name a time zone, such as {next(iter(nearest), 'Europe/Paris')}")


class ProfileSettings(Section):
    model: str | None = None
    """One of the models that the operator has configured."""
    timezone: Annotated[str, AfterValidator(check_zone)] | None = None
    """The zone in which times are read and shown."""
    readonly: bool = False
    """Refuse every tool call with effects."""
