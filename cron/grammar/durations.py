"""Lengths of time, such as `1h30m` and `2 hours and 5 minutes`."""

import re

from cron.schedule import UNITS
from profiles.base.errors import HermesError

SHORTEST_INTERVAL = 60
LONGEST_SPAN = 100 * 365 * UNITS["day"]

_SECONDS_IN = {"hr": 3600, "hrs": 3600, "min": 60, "mins": 60, "sec": 1, "secs": 1} | {
    spelling: length for unit, length in UNITS.items() for spelling in (unit[0], unit, f"{unit}s")
}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+) ?(?:and )?"
_SHORT_UNIT = "|".join(name for name, length in _SECONDS_IN.items() if length < UNITS["day"])
# An interval in hours, minutes or seconds, wherever it stands in a schedule.
SHORT_INTERVAL = re.compile(
    rf"\bevery ((?:\d[\d.]* ?(?:{_SHORT_UNIT})(?![a-z]) ?(?:and (?=\d))?)+|hour\b|minute\b)"
)


def duration(words: str) -> int | None:
    """In seconds."""
    words = re.sub(r"^an? ", "1 ", words)
    if not re.fullmatch(f"(?:{_AMOUNT})+", words):
        return None
    amounts = re.findall(_AMOUNT, words)
    if any(unit not in _SECONDS_IN for _, unit in amounts):
        return None
    seconds = round(sum(float(count) * _SECONDS_IN[unit] for count, unit in amounts))
    if seconds > LONGEST_SPAN:
        raise OverflowError
    return seconds


def interval(words: str) -> int | None:
    """What follows `every`, in seconds."""
    seconds = duration(words if words[:1].isdigit() else f"1 {words}")
    return None if seconds is None else check_interval(seconds)


def check_interval(seconds: int) -> int:
    if seconds < SHORTEST_INTERVAL:
        raise HermesError("A job runs at most once a minute. Give a longer interval.")
    return seconds
