"""Single days and periods: `tomorrow`, `3 May`, `next week`, `June`."""

import calendar
import re
from contextlib import suppress
from datetime import date, timedelta

from cron.day_rule import WEEKDAYS
from cron.grammar.words import MONTH, WEEKDAY, month, ordinal, weekday
from profiles.base.errors import HermesError

_DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
_ORDINAL = r"\d\d?(?:st|nd|rd|th)"


def one_day(words: str, today: date) -> date:
    """The day of a job that runs once."""
    if re.fullmatch(WEEKDAY, words):
        name = WEEKDAYS[weekday(words)]
        raise HermesError(f"Once or every week? Write `next {name}` or `every {name}`.")
    if re.fullmatch(_ORDINAL, words):
        raise HermesError(f"Once or every month? Name the month, or write `every {words}`.")
    first, last = period(words, today, today)
    if first != last:
        raise HermesError(f"On which day? Write, for example, `{max(first, today)} at 9am`.")
    return first


def period(words: str, today: date, since: date) -> tuple[date, date]:
    """Its first and last day. A bare name, such as `friday`, is the first one from `since` on."""
    with suppress(ValueError):
        day = _day(words, today, since)
        return day, day
    monday = today - timedelta(days=today.weekday())
    match words.split():
        case ["this" | "next" as which, "week" | "weekend" as unit]:
            monday += timedelta(weeks=which == "next")
            return monday + timedelta(days=5 * (unit == "weekend")), monday + timedelta(days=6)
        case ["this" | "next" as which, "month"]:
            return _whole_month(add_months(today, which == "next"))
        case ["this" | "next" as which, "year"]:
            year = today.year + (which == "next")
            return date(year, 1, 1), date(year, 12, 31)
        case ["end", "week" | "month" | "year" as unit]:
            return period(f"end this {unit}", today, since)
        case ["end", *rest]:
            last = period(" ".join(rest), today, since)[1]
            return last, last
        case ["first", "day", *rest]:
            first = period(" ".join(rest), today, since)[0]
            return first, first
        case [name]:
            return _whole_month(date(since.year + (month(name) < since.month), month(name), 1))
        case [name, year] if re.fullmatch(r"\d{4}", year):
            return _whole_month(date(int(year), month(name), 1))
    raise ValueError(words)


def later_by(day: date, count: int, unit: str) -> date:
    if unit in ("month", "year"):
        return add_months(day, count * (12 if unit == "year" else 1))
    return day + timedelta(days=count * (7 if unit == "week" else 1))


def add_months(day: date, months: int) -> date:
    """A month after 31 January is the last of February."""
    year, index = divmod(day.year * 12 + day.month - 1 + months, 12)
    last = _whole_month(date(year, index + 1, 1))[1]
    return last.replace(day=min(day.day, last.day))


def _day(words: str, today: date, since: date) -> date:
    if words in _DAYS_AHEAD:
        return today + timedelta(days=_DAYS_AHEAD[words])
    if re.fullmatch(r"\d{4}-\d\d-\d\d", words):
        return date.fromisoformat(words)
    if found := re.fullmatch(r"in (\d+|an?) (day|week|month|year)s?", words):
        return later_by(today, int(found[1]) if found[1].isdigit() else 1, found[2])
    if found := re.fullmatch(r"(?:(\S+) )?((?:this|next) (week|month))(?: (\S+))?", words):
        return _within(found[2], found[3], f"{found[1] or ''}{found[4] or ''}", today)
    if found := re.fullmatch(rf"(\S+) (day|{WEEKDAY}) ((?:this|next) month|{MONTH})", words):
        return _nth_in_month(ordinal(found[1]), found[2], *period(found[3], today, since))
    return _named_day(words, today, since)


def _named_day(words: str, today: date, since: date) -> date:
    match words.split():
        case ["next" | "this" | "coming" | "last" as which, name] if re.fullmatch(WEEKDAY, name):
            ahead = (weekday(name) - today.weekday()) % 7
            ahead = ahead - 7 if which == "last" else ahead or 7 * (which != "this")
            return today + timedelta(days=ahead)
        case [name] if re.fullmatch(_ORDINAL, name):
            return add_months(since, ordinal(name) < since.day).replace(day=ordinal(name))
        case [name]:
            return since + timedelta(days=(weekday(name) - since.weekday()) % 7)
        case [name, *rest] if re.fullmatch(WEEKDAY, name) and not re.fullmatch(WEEKDAY, rest[0]):
            day = _day(" ".join(rest), today, since)
            if day.weekday() != weekday(name):
                raise HermesError(f"{day} is a {day:%A}. Which day do you mean?")
            return day
        case [one, other, *year] if re.fullmatch(r"(\d{4})?", "".join(year)):
            number, name = (other, one) if re.fullmatch(MONTH, one) else (one, other)
            named = month(name), ordinal(number)
            coming = since.year + (named < (since.month, since.day))
            return date(int(year[0]) if year else coming, *named)
    raise ValueError(words)


def _within(week_or_month: str, unit: str, name: str, today: date) -> date:
    if not name:
        raise ValueError(week_or_month)
    first = period(week_or_month, today, today)[0]
    if unit == "week":
        return first + timedelta(days=weekday(name))
    return first.replace(day=ordinal(name))


def _nth_in_month(nth: int, name: str, first: date, last: date) -> date:
    days = [first.replace(day=number) for number in range(1, last.day + 1)]
    days = [day for day in days if name == "day" or day.weekday() == weekday(name)]
    if nth > len(days):
        raise ValueError(name)
    return days[nth - (nth > 0)]


def _whole_month(day: date) -> tuple[date, date]:
    return day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1])
