"""The parser of schedules as people write them. An ambiguous one gets a question."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from cron.schedule import UNITS, Schedule
from profiles.base.errors import HermesError
from profiles.settings.zones import zone_named

EXAMPLES = (
    "`weekdays at 08:00`, `every monday 9am`, `every 2h`, `in 20 minutes`, `tomorrow 9am`, "
    "`2030-01-31T09:00` or `0 8 * * 1-5`"
)
SHORTEST_INTERVAL = 60
LONGEST_SPAN = 100 * 365 * UNITS["day"]

_WHICH_MIDNIGHT = "Midnight at the start or the end of that day? Write 00:00 or 23:59."
_DAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_DAY_SETS = {"day": "*", "weekday": "1-5", "workday": "1-5", "weekend": "0,6"}
_SECONDS_IN = {"hr": 3600, "hrs": 3600, "min": 60, "mins": 60, "sec": 1, "secs": 1} | {
    spelling: length for unit, length in UNITS.items() for spelling in (unit[0], unit, f"{unit}s")
}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+) ?(?:and )?"
_CRON = r"[\d*][\d*,/-]* [\d*][\d*,/-]*( \S+){3,5}"
_TIME = re.compile(
    r"(?<![\w:./-])(\d\d?)(?:[:.](\d\d))? ?(am|pm)?(?![\w:./-]| (?:day|week|month|year)s?\b)"
)
_ZONE = re.compile(
    r"\b(?:utc|gmt|bst|ist|jst|[ecmp][sd]?t|[cew]es?t|a[ecw][sd]t|[a-z]{4,}/[a-z_]{4,})"
    r"(?: ?[+−-] ?[\d:]+)?$"
)
_NTH = {"first": "#1", "second": "#2", "third": "#3", "fourth": "#4", "last": "L"}
_PART_OF_DAY = re.compile(r"\b(?:in the )?(morning|afternoon|evening|night)s?\b")
_FILLER = re.compile(r"\b(?:at|on|the|of|and|o'clock)\b|[,&]")
_COUNTING = "one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: number for number, word in enumerate(_COUNTING.split(), 1)}
_NUMBERS |= {"fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "ninety": 90}
_SYNONYMS = {
    r"^@?hourly$|^(?:every hour|hourly) on the hour$": "0 * * * *",
    r"^(?:every hour|hourly) at :(\d\d)$": r"\1 * * * *",
    r"^@(?:daily|midnight)$": "0 0 * * *",
    r"^@weekly$": "0 0 * * 0",
    r"^@monthly$": "0 0 1 * *",
    r"^@(?:yearly|annually)$": "0 0 1 1 *",
    r"^@every ": "every ",
    r"^after ": "in ",
    r"\ban hour and a half\b": "90m",
    r"\bhalf (?:an )?hour\b": "30m",
    r"\b(?:once|twice) (?:a day|daily)\b": "daily",
    r"\bonce a (week|month|year)\b": r"every \1",
    r"\b(?:yearly|annually)\b": "every year",
    r"\bnightly\b": "every night",
    r"\b(?:business|working) day": "weekday",
    r"\btmrw\b": "tomorrow",
    r"\b(?:the )?day after tomorrow\b": "in 2 days",
}


class ZoneNeeded(HermesError):
    """The schedule names a time of day, and nobody has said where."""


def parse_schedule(text: str, zone: str | None, now: float) -> Schedule:
    """Phrases such as `tomorrow` and `every 2h` count from `now`."""
    try:
        schedule, needs_zone = _read(plain(text), zone or "UTC", now)
        schedule.local(schedule.first)  # the calendar's ends are out of range in some zones
    except (ValueError, OverflowError):
        raise HermesError(f"{text!r} is not a schedule. Write one like {EXAMPLES}.") from None
    if needs_zone and not zone:
        raise ZoneNeeded(f"{text!r} depends on a time zone, and none is set.")
    return schedule


def first_run(schedule: Schedule, now: float) -> float:
    if (due := schedule.after(now)) is None:
        why = f"{schedule.show(schedule.first)} has passed" if schedule.once else "no date fits"
        raise HermesError(f"That schedule never fires: {why}. Give a time that is still to come.")
    return due


def _read(words: str, zone: str, now: float) -> tuple[Schedule, bool]:
    """The schedule, and whether it depends on the zone."""
    if re.fullmatch(_CRON, words) and not re.search(r"\b[ap]m\b|\bat\b|:", words):
        return _cron(words, zone), not words.endswith(" * * * *")
    if re.match(r"\d{4}-\d\d-\d\d[t ]\d\d:", words):
        with suppress(ValueError):
            moment = datetime.fromisoformat(words.upper())
            placed = moment if moment.tzinfo else moment.replace(tzinfo=zone_named(zone))
            return Schedule(zone, first=placed.timestamp()), moment.tzinfo is None
    if (seconds := _duration(re.sub(r"^in | from now$", "", words))) is not None:
        return Schedule(zone, first=math.ceil(now) + seconds), False
    if words.startswith("every ") and words != "every day":
        span = words.removeprefix("every ")
        if (seconds := _duration(span if span[0].isdigit() else f"1 {span}")) is not None:
            if seconds < SHORTEST_INTERVAL:
                raise HermesError("A job runs at most once a minute. Give a longer interval.")
            return Schedule(zone, first=math.ceil(now) + seconds, every=seconds), False
    return _on_the_calendar(words, zone, now), True


def _cron(expression: str, zone: str) -> Schedule:
    from cronsim import CronSim, CronSimError

    if len(expression.split()) != 5:
        raise HermesError(
            f"{expression!r} has too many fields. Write five: minute, hour, day, month and weekday."
        )
    try:
        CronSim(expression, datetime.fromtimestamp(0, zone_named(zone)))
    except CronSimError as error:
        raise HermesError(
            f"{expression!r} never fires: {str(error).lower()}. The fields are minute, hour, day, "
            "month and weekday. Names have three letters, and a range runs upwards."
        ) from None
    return Schedule(zone, cron=expression)


def _duration(words: str) -> int | None:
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


def _on_the_calendar(words: str, zone: str, now: float) -> Schedule:
    if found := re.search(r"\b\d+/\d\d?\b(?:/\d+)?|\b\d\d?\.\d\d?\.\d+", words):
        raise HermesError(f"Which is the month in {found[0]}? Write the date as YYYY-MM-DD.")
    if _ZONE.search(words):
        raise HermesError("Give the time zone apart from the schedule, by a name like Asia/Tokyo.")
    today = datetime.fromtimestamp(now, zone_named(zone)).date()
    days, times = _split_off_times(words)
    fields, day = _recurring(days), None
    if fields is None and days:
        day = _date(days, today)
    if not (times or days):
        raise ValueError(words)
    if not times:
        raise HermesError(f"At what time of day? Write, for example, `{words} at 9am`.")
    if fields:
        if len({each.minute for each in times}) > 1:
            raise HermesError("One job's times must share their minutes. Make a job for each.")
        hours = ",".join(map(str, sorted({each.hour for each in times})))
        return _cron(f"{times[0].minute} {hours} {fields}", zone)
    (at,) = times
    moment = datetime.combine(day or today, at, zone_named(zone))
    if day is None and moment.timestamp() <= now:
        moment += timedelta(days=1)
    return Schedule(zone, first=moment.timestamp())


def _split_off_times(words: str) -> tuple[str, list[time]]:
    """The words that name days, and the times of day."""
    if "midnight" in words and not re.match(r"(at )?midnight$|every|daily|week", words):
        raise HermesError(_WHICH_MIDNIGHT)
    words = re.sub(r"\b([ap])\.m\b\.?|(?<=\d)([ap])\.m\b\.?", r"\1\2m", words)
    words = re.sub(r"\b(?:12 )?noon\b", "12:00", words).replace("midnight", "00:00")
    words = re.sub(r"\b(?:tonight|this(?= morning| afternoon| evening))", r"today \g<0>", words)
    words = words.replace("today tonight", "today night").replace("today this", "today")
    part = _PART_OF_DAY.search(words)
    if part:
        words = re.sub(r"^(?:every|each) +(?=at\b|\d|$)", "daily ", _PART_OF_DAY.sub("", words))
    # The 3 of "march 3" or "3 march" is no time.
    month = "|".join(f"{name[:3]}[a-z]*" for name in _MONTHS)
    words = re.sub(rf"(?<![:.-])\b(\d\d?) ({month})\b", r"\1th \2", words)
    words = re.sub(rf"(?<!th )\b({month}) (\d\d?)\b(?![:.]| ?[ap]m)", r"\1 \2th", words)
    days = " ".join(_FILLER.sub(" ", _TIME.sub(" ", words)).split())
    if re.search(r"^every (\d+\b|other)|\d(st|nd|rd|th)? month\b", words):
        raise ValueError(words)
    # "Weekdays at 8" is the morning, but "at 8" and "tomorrow at 5" could be either.
    ambiguous = range(1, 7 if days and not part else 12)
    return days, [
        _time(found, part[1] if part else "", ambiguous) for found in _TIME.finditer(words)
    ]


def _time(found: re.Match[str], part: str, ambiguous: range) -> time:
    hours, minutes, half = found.groups("")
    hour, written = int(hours), f"{hours}:{minutes}" if minutes else hours
    if half and not 1 <= hour <= 12:
        raise ValueError(written)
    if not half and part == "night" and hour == 12:
        raise HermesError(_WHICH_MIDNIGHT)
    # 11 at night is after noon, and 2 at night is not.
    if not half and part and (6 if part == "night" else 1) <= hour < 12:
        half = "am" if part == "morning" else "pm"
    if half:
        hour = hour % 12 + 12 * (half == "pm")
    elif hour in ambiguous and not hours.startswith("0") and not (minutes and hour > 9):
        raise HermesError(f"Is that {written}am or {written}pm?")
    return time(hour, int(minutes or 0))


def _recurring(days: str) -> str | None:
    """Cron's day, month and weekday fields, or None if the words name at most one day."""
    if days in ("daily", "everyday"):
        return "* * *"
    if days in ("weekly", "monthly", "every month", "every week"):
        raise HermesError("On which day? Write `every monday 9am` or `monthly on the 1st at 9am`.")
    monthly = r"(?:every month|monthly) (.+)|(?:every )?(.+?) (?:every |each )?month"
    if found := re.fullmatch(monthly, days):
        return _in_each_month(found[1] or found[2])
    if found := re.fullmatch(r"every (?:year )?(\S+) (\S+)", days):
        with suppress(ValueError):
            month, day = _month_and_day(found[1], found[2])
            return f"{day} {month} *"
    named = re.sub(r"^(?:every week|every|each|weekly) ", "", days)
    names = re.sub(r" ?(?:-|–|\bto\b|\bthrough\b) ?", "-", named).split()
    try:
        weekdays = [_DAY_SETS.get(name.removesuffix("s")) or _weekdays(name) for name in names]
    except ValueError:
        return None
    single = len(names) == 1 and weekdays[0].isdigit() and not days.endswith("days")
    if not names or (single and named == days):
        return None
    return f"* * {','.join(weekdays)}"


def _in_each_month(days: str) -> str:
    """`1st 15th`, `last day` or `first monday`, as cron's fields."""
    match days.replace("last day", "L").removesuffix(" day").split():
        case [nth, name] if nth in _NTH and name.isalpha() and name != "L":
            return f"* * {_index(name, _DAYS)}{_NTH[nth]}"
        case dates:
            return f"{','.join(each if each == 'L' else str(_ordinal(each)) for each in dates)} * *"


def _weekdays(name: str) -> str:
    """`mon`, or a range such as `fri-mon`, as cron's numbers."""
    start, _, end = name.partition("-")
    first, last = _index(start, _DAYS), _index(end or start, _DAYS)
    return ",".join(str((first + step) % 7) for step in range((last - first) % 7 + 1))


def _date(days: str, today: date) -> date:
    if days in ("today", "tomorrow"):
        return today + timedelta(days=days == "tomorrow")
    if re.fullmatch(r"\d{4}-\d\d-\d\d", days):
        return date.fromisoformat(days)
    match days.split():
        case ["in", count, "day" | "days" | "week" | "weeks" as unit]:
            return today + timedelta(days=int(count) * (7 if unit.startswith("week") else 1))
        case ["next" | "this" as which, name]:
            ahead = (_index(name, _DAYS) - today.isoweekday()) % 7
            return today + timedelta(days=ahead or 7 * (which == "next"))
        case [name]:
            name = _DAYS[_index(name, _DAYS)]
            raise HermesError(f"Once or every week? Write `next {name}` or `every {name}`.")
        case [one, other, *year] if len(year) < 2:
            named = _month_and_day(one, other)
            coming = today.year + (named < (today.month, today.day))
            return date(int(year[0]) if year else coming, *named)
    raise ValueError(days)


def _month_and_day(one: str, other: str) -> tuple[int, int]:
    day, month = (one, other) if one[0].isdigit() else (other, one)
    return _index(month, _MONTHS) + 1, _ordinal(day)


def _index(word: str, names: tuple[str, ...]) -> int:
    for number, name in enumerate(names):
        if len(word) >= 3 and f"{name}s".startswith(word):
            return number
    raise ValueError(word)


def _ordinal(word: str) -> int:
    return 1 if word == "first" else int(re.sub(r"(?:st|nd|rd|th)$", "", word))


def plain(text: str) -> str:
    words = " ".join(text.lower().split()).strip("`\"'“”.")
    for pattern, usual in _SYNONYMS.items():
        words = re.sub(pattern, usual, words)
    # Only where a number begins, and never as a part of one such as forty-five.
    number = rf"(?:(?<=^in )|(?<=^every )|(?<=\bat )|^)({'|'.join(_NUMBERS)})\b(?!-)"
    return re.sub(number, lambda found: str(_NUMBERS[found[1]]), words)
