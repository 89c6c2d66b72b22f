"""Time zones, as people name them: an IANA name, its city, or an offset such as UTC+3."""

import difflib
import re
from datetime import timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

_OFFSET = re.compile(r"(?:UTC?|GMT)?([+-])(\d\d?)(?::?([0-5]\d))?", re.IGNORECASE | re.ASCII)
_OFFSET_MINUTES = range(-12 * 60, 14 * 60 + 1, 15)
_POSIX_OFFSET = re.compile(r"Etc/GMT([+-])([1-9]\d?)")  # whose sign is the opposite of ISO's
# IANA names too, but of zones without the summer time that most who write them have.
_WINTER_ALL_YEAR = {"EST": "UTC-5", "MST": "UTC-7"}
# Only ever suggested, since the same letters mean different zones in different countries.
_ABBREVIATIONS = {
    "PST PDT PT": "America/Los_Angeles",
    "MST MDT MT": "America/Denver or America/Phoenix",
    "CST": "America/Chicago or Asia/Shanghai",
    "CDT CT": "America/Chicago",
    "EST EDT ET": "America/New_York",
    "AKST AKDT": "America/Anchorage",
    "AST ADT": "America/Halifax or Asia/Riyadh",
    "BRT": "America/Sao_Paulo",
    "BST": "Europe/London or Asia/Dhaka",
    "CEST": "Europe/Paris",
    "EEST": "Europe/Athens",
    "MSK": "Europe/Moscow",
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "SAST": "Africa/Johannesburg",
    "SGT": "Asia/Singapore",
    "HKT": "Asia/Hong_Kong",
    "JST": "Asia/Tokyo",
    "KST": "Asia/Seoul",
    "AWST": "Australia/Perth",
    "ACST ACDT": "Australia/Adelaide or Australia/Darwin",
    "AEST AEDT AET": "Australia/Sydney or Australia/Brisbane",
    "NZST NZDT": "Pacific/Auckland",
}


def zone_named(name: str) -> tzinfo:
    """The zone for a name that `check_zone` has given."""
    if name.startswith(("UTC+", "UTC-")) and (offset := _OFFSET.fullmatch(name)):
        return timezone(timedelta(minutes=_minutes(offset)), name)
    return ZoneInfo(name)


def check_zone(name: str) -> str:
    """The name to store: IANA's, given that or its city in any case, or one like UTC+5:30."""
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        pass
    # Before the cities, or GMT+3 would be taken for the last part of Etc/GMT+3, which is UTC-3.
    if offset := _OFFSET.fullmatch(re.sub("[−–]", "-", "".join(name.split()))):
        return _offset_name(_minutes(offset))
    zones = sorted(available_timezones(), key=len, reverse=True)
    known = {key.lower(): zone for zone in zones for key in (zone.rpartition("/")[2], zone)}
    wanted = name.lower().replace(" ", "_")
    if wanted in known:
        return known[wanted]
    cities = [key for key, zone in known.items() if "/" in zone and not zone.startswith("Etc/")]
    misspelt = difflib.get_close_matches(wanted, cities, n=1, cutoff=0.8) if len(name) > 4 else []
    raise ValueError(_request(name, known[misspelt[0]] if misspelt else ""))


def check_new_zone(name: str) -> str:
    """The same, for someone who is there to be asked. What a file holds has to go on loading."""
    if (zone := check_zone(name)) in _WINTER_ALL_YEAR:
        raise ValueError(_request(zone))
    return zone


def machine_zone() -> str:
    """Empty if it has no name."""
    import tzlocal

    try:
        return check_zone(tzlocal.get_localzone_name() or "UTC")
    except (LookupError, ValueError):
        return ""


def hidden_meaning(name: str) -> str:
    """What a zone means, if its name suggests something else."""
    if found := _POSIX_OFFSET.fullmatch(name):
        return f"UTC{'-' if found[1] == '+' else '+'}{found[2]}"
    return f"{_WINTER_ALL_YEAR[name]} all year" if name in _WINTER_ALL_YEAR else ""


def describe_zone(name: str) -> str:
    return f"{name}, which is {meaning}" if (meaning := hidden_meaning(name)) else name


def _minutes(offset: re.Match[str]) -> int:
    return int(f"{offset[1]}1") * (int(offset[2]) * 60 + int(offset[3] or 0))


def _offset_name(minutes: int) -> str:
    if minutes not in _OFFSET_MINUTES:
        raise ValueError("an offset is in quarter hours, from UTC-12 to UTC+14, as in UTC+5:30")
    hours, rest = divmod(abs(minutes), 60)
    name = f"UTC{'-' if minutes < 0 else '+'}{hours}:{rest:02}".removesuffix(":00")
    return name if minutes else "UTC"


def _request(name: str, nearest: str = "") -> str:
    usual = (zones for letters, zones in _ABBREVIATIONS.items() if name.upper() in letters.split())
    example = next(usual, nearest or "Europe/Paris")
    return f"name a time zone by its city, such as {example}, or by its offset, such as UTC+3"
