"""Past periods as people name them, such as "yesterday" and "the last 3 days"."""

import re
from datetime import UTC, datetime, timedelta

from profiles.base.errors import HermesError

DAY, WEEK = timedelta(days=1), timedelta(weeks=1)
_UNITS = {
    "m|mins?|minutes?": timedelta(minutes=1),
    "h|hours?": timedelta(hours=1),
    "d|days?": DAY,
    "w|weeks?": WEEK,
    "months?": 31 * DAY,
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def parse_period(text: str, now: datetime) -> tuple[datetime, datetime]:
    """Its start and its end, in the zone of `now`. No text is the last week."""
    words = " ".join(text.lower().replace("_", " ").split()) or "7d"
    words = re.sub(r"^((in|on|from|over|during|the) )+", "", words)
    first, *last = re.split(r" to | until |\.\.", words.removeprefix("since "), maxsplit=1)
    try:
        start, end = _span(first.strip(), now)
        if last or words.startswith("since "):
            end = _span(last[0].strip(), now)[1] if last else now
        elif start == end:
            end = now
    except (ValueError, OverflowError):
        raise HermesError(
            f"{text!r} is not a period. Write today, yesterday, monday, last week, 3d, 12h, "
            f"{now:%Y-%m-%d}, or two of these with 'to' between them."
        ) from None
    start, end = max(start, datetime.fromtimestamp(0, now.tzinfo)), min(end, now)
    if start >= end:
        raise HermesError(f"{text!r} is no period in the past. It is now {now:%Y-%m-%d %H:%M}.")
    return start, end


def _span(words: str, now: datetime) -> tuple[datetime, datetime]:
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    monday = today - today.weekday() * DAY
    named = {
        "now": (now, now),
        "today": (today, now),
        "this morning": (today, now),
        "yesterday": (today - DAY, today),
        "last night": (today - DAY / 4, now),
        "this week": (monday, now),
        "last week": (monday - WEEK, monday),
        "this month": (today.replace(day=1), now),
        "last month": ((today.replace(day=1) - DAY).replace(day=1), today.replace(day=1)),
    }
    if words in named:
        return named[words]
    if (weekday := words.removeprefix("last ")) in _WEEKDAYS:
        back = (today.weekday() - _WEEKDAYS.index(weekday)) % 7 or (0 if weekday == words else 7)
        return today - back * DAY, today - (back - 1) * DAY
    if days_ago := re.fullmatch(r"(\d+) days? ago", words):
        day = today - int(days_ago[1]) * DAY
        return day, day + DAY
    for names, unit in _UNITS.items():
        if count := re.fullmatch(rf"(?:last |past )?(\d*) ?(?:{names})", words):
            return (now.astimezone(UTC) - int(count[1] or 1) * unit).astimezone(now.tzinfo), now
    moment = datetime.fromisoformat(words.upper())
    moment = moment.replace(tzinfo=moment.tzinfo or now.tzinfo).astimezone(now.tzinfo)
    return moment, moment if ":" in words else moment + DAY
