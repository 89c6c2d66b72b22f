"""The days on which a job runs, as an iCalendar recurrence rule (RRULE) gives them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
FREQUENCIES = {"YEARLY": "year", "MONTHLY": "month", "WEEKLY": "week", "DAILY": "day"}
WORKDAYS = (0, 1, 2, 3, 4)


@dataclass(frozen=True, slots=True)
class DayRule:
    """A pattern of days, such as every other Tuesday. It has no time of day and no start."""

    unit: str  # day, week, month or year
    interval: int = 1
    weekdays: tuple[int, ...] = ()  # Monday is 0
    nth_weekdays: tuple[tuple[int, int], ...] = ()  # (-1, 4) is the last Friday
    monthdays: tuple[int, ...] = ()  # -1 is the last
    months: tuple[int, ...] = ()
    positions: tuple[int, ...] = ()  # among a month's or year's days that fit the rest
    week_start: int = 0

    def days(self, anchor: date, since: date) -> Iterator[date]:
        """Those from `since` on. The interval counts from the day, week or month of `anchor`."""
        from dateutil import rrule

        if since > anchor and (length := {"day": 1, "week": 7}.get(self.unit, 0) * self.interval):
            anchor += timedelta(days=(since - anchor).days // length * length)
        # dateutil searches until the year 9999 for a day that never comes. The calendar repeats
        # every 400 years, so starting near that year keeps the search short.
        shift = max(9899 - max(anchor, since).year, 0) // 400 * 400
        weekdays = [
            *map(rrule.weekday, self.weekdays),
            *(rrule.weekday(day, nth) for nth, day in self.nth_weekdays),
        ]
        frequencies = {unit: getattr(rrule, name) for name, unit in FREQUENCIES.items()}
        found = rrule.rrule(
            frequencies[self.unit],
            datetime.combine(anchor.replace(year=anchor.year + shift), time()),
            interval=self.interval,
            wkst=self.week_start,
            byweekday=weekdays or None,
            bymonthday=self.monthdays or None,
            bymonth=self.months or None,
            bysetpos=self.positions or None,
        )
        days = (each.date().replace(year=each.year - shift) for each in found)
        return (day for day in days if day >= since)

    def cron_fields(self) -> str | None:
        """Cron's day, month and weekday, if cron can say the same."""
        last_workday = (self.positions, self.weekdays) == ((-1,), WORKDAYS)
        if self.interval > 1 or min(self.monthdays, default=1) < -1:
            return None
        months = cron_list(self.months) or "*"
        if self.positions:
            return f"LW {months} *" if last_workday and self.unit == "month" else None
        if self.nth_weekdays and self.unit == "year" and not self.months:
            return None
        if any(nth < -1 for nth, _ in self.nth_weekdays):
            return None
        weekdays = cron_list((day + 1) % 7 for day in self.weekdays) or ",".join(
            f"{(day + 1) % 7}{'L' if nth == -1 else f'#{nth}'}" for nth, day in self.nth_weekdays
        )
        if weekdays and self.monthdays:  # cron takes either, and a rule both
            return None
        monthdays = ",".join("L" if day == -1 else str(day) for day in self.monthdays)
        return f"{monthdays or '*'} {months} {weekdays or '*'}"

    def in_words(self) -> str:
        every = {1: self.unit, 2: f"other {self.unit}"}.get(self.interval)
        names = [WEEKDAYS[day].title() for day in self.weekdays]
        names += [f"the {_nth(nth)} {WEEKDAYS[day].title()}" for nth, day in self.nth_weekdays]
        days = "weekdays" if self.weekdays == WORKDAYS else listed(names)
        if self.monthdays:
            dates = f"the {listed(map(_nth, self.monthdays))} day"
            days = f"{dates}, if it falls on {days}" if days else dates
        if self.positions:
            among = "weekday" if days == "weekdays" else f"of {days}"
            days = f"the {listed(map(_nth, self.positions))} {among}"
        words = f"every {every or f'{self.interval} {self.unit}s'}{f' on {days}' if days else ''}"
        if self.weekdays and self.interval == 1 and self.unit in ("day", "week"):
            words = f"every {'weekday' if days == 'weekdays' else days}"
        months = listed(MONTHS[month - 1].title() for month in self.months)
        return f"{words} in {months}" if months else words


def cron_list(numbers: Iterable[int]) -> str:
    """Such as `9-17` or `8,20`."""
    found = sorted(set(numbers))
    if len(found) > 2 and found[-1] - found[0] == len(found) - 1:
        return f"{found[0]}-{found[-1]}"
    return ",".join(map(str, found))


def listed(names: Iterable[str]) -> str:
    *others, last = [*names] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _nth(number: int) -> str:
    if number < 0:
        return "last" if number == -1 else f"{_nth(-number)} to last"
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"
