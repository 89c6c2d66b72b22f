"""When a series begins and ends: `from March until June`, `for 10 days`, `5 times`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from cron.grammar.dates import add_months, period
from cron.grammar.durations import SHORT_INTERVAL
from cron.grammar.times import has_time, split_off_times
from cron.grammar.words import MONTH, ORDINALS
from profiles.base.errors import HermesError

_COUNT = re.compile(r"\b(?:for )?(\d{1,6}) times?\b(?! (?:a|per) )")
_LENGTH = re.compile(
    r"\bfor (?:the next |the )?(?:(\d{1,6}|an?) ?)?(minute|min|m|hour|h|day|week|month|year)s?\b"
)
_START = re.compile(r"\b(?:(?:starting|beginning|starts?)(?: from)?|from|as of) ")
_END = re.compile(r"\b(?:until|through|thru|ending|ends) ")
_DAY_NUMBER = r"\d\d?(?:st|nd|rd|th)?"
_RANGES = {
    r"\bbetween (.+?) and ": r"from \1 until ",
    r"\b((?:from|starting) .+?) (?:to|-|–) ": r"\1 until ",
    rf"\bfrom (?:the )?({_DAY_NUMBER}) until (?:the )?({_DAY_NUMBER}) (?:of )?({MONTH})": (
        r"from \1 \3 until \2 \3"
    ),
    r" onwards?\b": "",
}
_SERIES = re.compile(r"\b(?:every|daily|times a day|\w+days|weekends)\b")
_YEARLY = re.compile(rf"\b(?:year|{'|'.join(ORDINALS)}|\d+(?:st|nd|rd|th))\b")
_PERIOD = re.compile(
    rf"\b(?:for )?(today|tomorrow|(?:this|next) (?:weekend|week|month|year))\b"
    rf"|\b(?:in|during|throughout) ({MONTH}(?: \d{{4}})?)"
)
_LONGEST_CLAUSE = 8  # words


@dataclass(frozen=True, slots=True)
class Bounds:
    """The limits of a series. The start and the end are as in a Schedule."""

    start: str = ""
    end: str = ""
    length: tuple[int, str] | None = None  # such as (10, "day"), counted from the first run
    count: int = 0

    def __bool__(self) -> bool:
        return bool(self.start or self.end or self.length or self.count)


def split_off_bounds(words: str, now: datetime) -> tuple[str, Bounds]:
    """The words that say how often, and the bounds."""
    count, length = 0, None
    if found := _COUNT.search(words):
        words, count = _without(words, found), _positive(found[1])
    if found := _LENGTH.search(words):
        number = _positive(found[1]) if (found[1] or "").isdigit() else 1
        unit = {"m": "minute", "min": "minute", "h": "hour"}.get(found[2], found[2])
        words, length = _without(words, found), (number, unit)
    for pattern, usual in _RANGES.items():
        words = re.sub(pattern, usual, words, count=1)
    words, first = _split_off_clause(words, _START, now)
    words, last = _split_off_clause(words, _END, now)
    is_series = _SERIES.search(words) and not _YEARLY.search(words)
    if is_series and not (first or last) and (found := _PERIOD.search(words)):
        days = period(found[1] or found[2], now.date(), now.date())
        words, (first, last) = _without(words, found), map(date.isoformat, days)
    if length and last:
        raise HermesError("When does it end? Give either `for` or `until`.")
    return words, Bounds(*_resolved(first, last, now), length, count)


def _resolved(first: str, last: str, now: datetime) -> tuple[str, str]:
    start = _moment(first, now, now.date(), is_end=False) if first else ""
    if not last:
        return start, ""
    if re.fullmatch(r"next (?:week|month|year)", last):
        raise HermesError(f"Until which day? Name it, or write `until the end of {last}`.")
    since = max(date.fromisoformat(start[:10]), now.date()) if start else now.date()
    # In April, "from March until June" has begun, and is not next year's.
    rolled_over = since.year > now.year and re.search(MONTH, first)
    if rolled_over and not re.search(r"\d{4}", first):
        end = _moment(last, now, now.date(), is_end=True)
        if end < start:
            return add_months(since, -12).isoformat(), end
    return start, _moment(last, now, since, is_end=True)


def _split_off_clause(words: str, keyword: re.Pattern[str], now: datetime) -> tuple[str, str]:
    """The other words, and the longest run of words after the keyword that names a moment."""
    if not (found := keyword.search(words)):
        return words, ""
    following = words[found.end() :].split()
    # Cut anywhere else, "1 May until 3 June" would end in a time, "until 3".
    own = _END.split(words[found.end() :])[0].split()
    for length in range(min(len(own), _LONGEST_CLAUSE), 0, -1):
        clause, after = " ".join(following[:length]), " ".join(following[length:])
        rest = f"{words[: found.start()]} {after}"
        if re.search(r"(?:\bat|\band|&)$", clause):
            continue
        # In "daily until Friday at 9am and 5pm", the times are the job's.
        if has_time(clause) and not SHORT_INTERVAL.search(rest):
            more_times = re.match(r"(?:. and|. &|,) \d", f"{clause[-1]} {after}")
            if more_times or not has_time(rest):
                continue
        with suppress(ValueError):
            _moment(clause, now, now.date(), is_end=False)
            return _tidy(rest), clause.strip(",")
    raise ValueError(words)


def _moment(words: str, now: datetime, since: date, *, is_end: bool) -> str:
    if re.fullmatch(r"\d{4}-\d\d-\d\dt\S+", words := words.strip(",")):
        moment = datetime.fromisoformat(words.upper())
        return moment.isoformat(timespec="seconds" if moment.second else "minutes")
    if words == "now":
        return now.isoformat(timespec="seconds")
    if words == "midnight" and is_end:
        return since.isoformat()
    days, times = split_off_times(words)
    if len(times) > 1 or not (days or times):
        raise ValueError(words)
    days = re.sub(rf"^in (?={MONTH})", "", days)
    day = period(days, now.date(), since)[is_end] if days else since
    if not times:
        return day.isoformat()
    moment = datetime.combine(day, time(*divmod(times[0], 60)))
    if not days and moment <= now.replace(tzinfo=None):
        moment += timedelta(days=1)
    return moment.isoformat(timespec="minutes")


def _without(words: str, found: re.Match[str]) -> str:
    return _tidy(f"{words[: found.start()]} {words[found.end() :]}")


def _tidy(words: str) -> str:
    return " ".join(words.split()).strip(", ")


def _positive(digits: str) -> int:
    if not int(digits):
        raise ValueError(digits)
    return int(digits)
