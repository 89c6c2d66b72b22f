"""Schedules written as an iCalendar RRULE (RFC 5545), with or without a DTSTART."""

import itertools
import re
from dataclasses import replace
from datetime import date, datetime, time

from cron.day_rule import FREQUENCIES, WEEKDAYS, DayRule
from cron.grammar.bounds import Bounds
from cron.grammar.days import MAX_INTERVAL, completed
from cron.grammar.durations import check_interval
from profiles.base.errors import HermesError

MAX_COUNT = 10_000

_WHOLE = re.compile(r"(?:DTSTART(?:;TZID=(\S+?)|;VALUE=DATE)?[:=](\w+)[ ;])?(?:RRULE: ?)?(\S+)")
_PARTS = (
    *("FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", "BYMONTHDAY", "BYMONTH"),
    *("BYSETPOS", "BYHOUR", "BYMINUTE", "BYSECOND"),
)
_SECONDS = {"HOURLY": 3600, "MINUTELY": 60, "SECONDLY": 1}
_CODES = [name[:2].upper() for name in WEEKDAYS]


def is_rrule(words: str) -> bool:
    return "freq=" in words


def read_rrule(words: str, zone: str) -> tuple[DayRule, list[int], Bounds]:
    """Its days, its times of day, and its bounds."""
    if not (found := _WHOLE.fullmatch(words.upper().replace("\\N", " "))):
        raise ValueError(words)
    pairs = [part.split("=") for part in found[3].strip(";").split(";")]
    parts = dict(pairs)
    if len(parts) < len(pairs) or "FREQ" not in parts:
        raise ValueError(words)
    if unknown := parts.keys() - set(_PARTS):
        raise HermesError(f"A rule cannot have {min(unknown)} here. Use {', '.join(_PARTS)}.")
    own_zone = found[1] or ("UTC" if (found[2] or "").endswith("Z") else zone.upper())
    if own_zone != zone.upper():
        raise HermesError("Give the time zone apart from the rule, and DTSTART in local time.")
    start = _iso(found[2].removesuffix("Z")) if found[2] else ""
    rule = completed(_days(parts), date.fromisoformat(start[:10]) if start else None)
    times = _times(parts, datetime.fromisoformat(start).time() if "T" in start else None)
    if rule.positions and len(times) > 1:
        raise HermesError("BYSETPOS works with one time of day. Make a job for each.")
    (count,) = _numbers(parts, "COUNT", 1, MAX_COUNT) or (0,)
    bounds = Bounds(start, _iso(parts["UNTIL"]) if "UNTIL" in parts else "", count=count)
    return rule, times, _counted(rule, times, bounds) if start and count and times else bounds


def _days(parts: dict[str, str]) -> DayRule:
    short = parts["FREQ"] in _SECONDS
    if not short and parts["FREQ"] not in FREQUENCIES:
        raise ValueError(parts["FREQ"])
    named = parts["BYDAY"].split(",") if "BYDAY" in parts else []
    days = [(int(each[:-2] or 0), _CODES.index(each[-2:])) for each in named]
    (interval,) = _numbers(parts, "INTERVAL", 1, MAX_INTERVAL) or (1,)
    rule = DayRule(
        FREQUENCIES.get(parts["FREQ"], "day"),
        1 if short else interval,
        weekdays=tuple(sorted({day for nth, day in days if not nth})),
        nth_weekdays=tuple(each for each in days if each[0]),
        monthdays=_numbers(parts, "BYMONTHDAY", -31, 31),
        months=_numbers(parts, "BYMONTH", 1, 12),
        positions=_numbers(parts, "BYSETPOS", -366, 366),
        week_start=_CODES.index(parts.get("WKST", "MO")),
    )
    if 0 in (*rule.monthdays, *rule.positions) or any(abs(nth) > 5 for nth, _ in days):
        raise ValueError(parts)
    if rule.unit in ("day", "week") and (rule.nth_weekdays or rule.monthdays or rule.positions):
        raise HermesError("BYMONTHDAY, BYSETPOS and a numbered BYDAY need FREQ=MONTHLY or YEARLY.")
    if rule.weekdays and rule.nth_weekdays:  # dateutil would want a day to fit both
        raise HermesError("Give BYDAY a number for every day or for none. Make a job for each.")
    return rule


def _times(parts: dict[str, str], start: time | None) -> list[int]:
    hours, minutes = _numbers(parts, "BYHOUR", 0, 23), _numbers(parts, "BYMINUTE", 0, 59)
    _numbers(parts, "BYSECOND", 0, 0)
    if parts["FREQ"] not in _SECONDS:
        hours = hours or ((start.hour,) if start else ())
        minutes = minutes or (start.minute if start else 0,)
        return sorted({hour * 60 + minute for hour in hours for minute in minutes})
    step = check_interval(_SECONDS[parts["FREQ"]] * int(parts.get("INTERVAL", 1))) // 60
    if 1440 % step or parts["FREQ"] == "SECONDLY":
        raise HermesError("That interval does not divide a day. Write it like `every 5h`.")
    times = range((start.hour * 60 + start.minute if start else 0) % step, 1440, step)
    if parts["FREQ"] == "HOURLY" and minutes:
        found = [each // 60 * 60 + minute for each in times for minute in minutes]
    else:
        found = [each for each in times if not minutes or each % 60 in minutes]
    return sorted({each for each in found if not hours or each // 60 in hours})


def _counted(rule: DayRule, times: list[int], bounds: Bounds) -> Bounds:
    """COUNT includes the times since DTSTART that have passed, so it becomes an end."""
    start = datetime.fromisoformat(bounds.start)
    days = rule.days(start.date(), start.date())
    moments = (datetime.combine(day, time(*divmod(each, 60))) for day in days for each in times)
    series = itertools.islice((each for each in moments if each >= start), bounds.count)
    if bounds.end:
        raise HermesError("When does it end? Give either COUNT or UNTIL.")
    return replace(bounds, end=max(series, default=start).isoformat(timespec="minutes"), count=0)


def _numbers(parts: dict[str, str], name: str, least: int, most: int) -> tuple[int, ...]:
    numbers = tuple(map(int, parts[name].split(","))) if name in parts else ()
    if not all(least <= number <= most for number in numbers):
        raise ValueError(name)
    return numbers


def _iso(value: str) -> str:
    moment = datetime.fromisoformat(value)
    return moment.isoformat(timespec="minutes") if "T" in value else moment.date().isoformat()
