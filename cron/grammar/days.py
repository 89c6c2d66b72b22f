"""Days that recur: `weekdays`, `every other tuesday`, `the last friday of the month`."""

import re
from dataclasses import replace
from datetime import date

from cron.day_rule import WORKDAYS, DayRule
from cron.grammar.words import MONTH, ORDINALS, WEEKDAY, month, ordinal, weekday
from profiles.base.errors import HermesError

MAX_INTERVAL = 999

_DAY_SETS = {"day": range(7), "weekday": WORKDAYS, "weekend": (5, 6)}
_NTH = rf"(?:{'|'.join(ORDINALS)}|\d\d?(?:st|nd|rd|th))"
_ADVERBS = {"day": "daily", "week": "weekly", "month": "monthly", "quarter": "quarterly"}
_EXAMPLES = {
    "week": "`every monday 9am` or `every other monday 9am`",
    "month": "`monthly on the 1st at 9am` or `every 2 months on the 1st at 9am`",
    "year": "`every year on 3 May at 9am`",
}


def with_numeric_intervals(words: str) -> str:
    """`every third day` as `every 3 days`, while `of` still tells it from a day of the month."""
    nth = rf"\bevery (?!last|penultimate)({_NTH}) (week|month|year|day(?! of| in| every| month))\b"
    words = re.sub(nth, lambda found: f"every {ordinal(found[1])} {found[2]}s", words)
    return re.sub(r"\bevery (\d+) ?w\b", r"every \1 weeks", re.sub(r"(?<=\d) ?d\b", " days", words))


def recurring(words: str) -> DayRule | None:
    """None if the words name at most one day. They have no filler and no times."""
    if re.search(r"\bbi-?monthly\b", words):
        raise HermesError(
            "Twice a month, or every two months? Write `monthly on the 1st and 15th at 9am` "
            "or `every 2 months on the 1st at 9am`."
        )
    if re.search(r"\b(?:this|next|today|tomorrow|in (?:\d+|an?))\b", words):
        return None
    words, *excepted = re.split(r" (?:except(?: for)?|excluding|but not|but) ", words, maxsplit=1)
    words = re.sub(r"\bin ", "", words)
    words = re.sub(r"\b\d+ times (?:a|per) (week|month)\b", r"every \1", words)
    rule = _with_unit(words) or _without_unit(words)
    if not excepted:
        return rule
    if rule is None or rule.unit not in ("day", "week"):
        raise ValueError(words)
    if not (left := set(rule.weekdays or range(7)) - set(_weekdays(excepted[0].split()))):
        raise ValueError(words)
    return replace(rule, weekdays=tuple(sorted(left)))


def completed(rule: DayRule, start: date | None) -> DayRule:
    """`Every 2 weeks` names no day, so it takes that of its start."""
    if rule.unit == "day" or rule.weekdays or rule.nth_weekdays or rule.monthdays:
        return rule
    if start is None:
        raise HermesError(f"On which day? Write, for example, {_EXAMPLES[rule.unit]}.")
    if rule.unit == "week":
        return replace(rule, weekdays=(start.weekday(),))
    months = rule.months or ((start.month,) if rule.unit == "year" else ())
    return replace(rule, monthdays=(start.day,), months=months)


def _with_unit(words: str) -> DayRule | None:
    for unit in ("year", "quarter", "month", "week", "day"):
        every = rf"\bevery (?:(other|\d+) )?{unit}s?\b|\b{_ADVERBS.get(unit, 'yearly')}\b"
        of_the = "" if unit in ("week", "day") else rf"|(?<=\S) {unit}$"
        if found := re.search(every + of_the, words):
            rest = words.replace(found[0], " ", 1).split()
            return _rule(unit, _interval(found[1]), [word for word in rest if word != "every"])
    return None


def _without_unit(words: str) -> DayRule | None:
    every = re.match(r"every (?:(other|\d+) )?", words)
    names = words[every.end() if every else 0 :].split()
    if not names:
        return None
    interval = _interval(every[1] if every else None)
    if any(re.fullmatch(MONTH, name) for name in names):
        return _rule("year", interval, names) if every else None
    if re.fullmatch(_NTH, names[0]):
        if found := re.fullmatch(rf"every (second|2nd|third|3rd|fourth|4th) ({WEEKDAY})", words):
            weeks = "other week" if ordinal(found[1]) == 2 else f"{ordinal(found[1])} weeks"
            raise HermesError(
                f"Every {weeks}, or once a month? Write `every {weeks} on {found[2]}` "
                f"or `the {found[1]} {found[2]} of the month`, with the time."
            )
        only_dates = all(re.fullmatch(_NTH, name) for name in names)
        return _rule("month", interval, names) if every or not only_dates else None
    try:
        weekdays = _weekdays(names)
    except ValueError:
        return None
    if interval > 1 and names == ["weekday"]:
        raise ValueError(words)
    if len(weekdays) == 1 and not every and not words.endswith("days"):
        return None
    return DayRule("week", interval, weekdays)


def _rule(unit: str, interval: int, names: list[str]) -> DayRule:
    if unit in ("day", "week"):
        return DayRule(unit, interval, _weekdays(names))
    months = tuple(month(name) for name in names if re.fullmatch(MONTH, name))
    rule = _in_a_month([name for name in names if not re.fullmatch(MONTH, name)])
    if unit == "quarter":
        places = (*rule.monthdays, *rule.positions, *(nth for nth, _ in rule.nth_weekdays))
        if months or interval > 1 or min(places, default=1) < 0 < max(places, default=1):
            raise ValueError(names)
        if not places:
            return replace(rule, interval=3)
        return replace(rule, months=(3, 6, 9, 12) if places[0] < 0 else (1, 4, 7, 10))
    if unit == "year" and names and (not months or (rule.positions and len(months) > 1)):
        raise HermesError(f"In which month? Write, for example, {_EXAMPLES['year']}.")
    return replace(rule, unit=unit, interval=interval, months=months)


def _in_a_month(names: list[str]) -> DayRule:
    """`1st 15th`, `last day`, `last weekday` or `first third monday`."""
    names = ["last" if name == "end" else name for name in names]
    match names:
        case [*nths, "weekday"] if nths:
            return DayRule("month", weekdays=WORKDAYS, positions=_ordinals(nths, 23))
        case [*nths, name] if re.fullmatch(WEEKDAY, name):
            if not nths:
                raise HermesError(f"Which {name}? Write, for example, `first {name} of the month`.")
            days = tuple((nth, weekday(name)) for nth in _ordinals(nths, 5))
            return DayRule("month", nth_weekdays=days)
    return DayRule("month", monthdays=_ordinals([name for name in names if name != "day"], 31))


def _ordinals(names: list[str], most: int) -> tuple[int, ...]:
    numbers = tuple(dict.fromkeys(map(ordinal, names)))
    if max(numbers, default=0) > most:
        raise ValueError(names)
    return numbers


def _weekdays(names: list[str]) -> tuple[int, ...]:
    """Each is a day, a set such as `weekends`, or a range such as `fri-mon`."""
    days: set[int] = set()
    for name in names:
        if named := _DAY_SETS.get(name.removesuffix("s")):
            days.update(named)
        else:
            start, _, end = name.partition("-")
            first, last = weekday(start), weekday(end or start)
            days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return tuple(sorted(days))


def _interval(word: str | None) -> int:
    interval = 2 if word == "other" else int(word or 1)
    if not 1 <= interval <= MAX_INTERVAL:
        raise ValueError(word)
    return interval
