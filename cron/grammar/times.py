"""Times of day: `7pm`, `at 8 and 20`, `every hour between 9 and 17`. In minutes after midnight."""

import re
from datetime import time

from cron.grammar.durations import SHORT_INTERVAL, interval
from cron.grammar.words import MONTH, WEEKDAY, without_filler
from profiles.base.errors import HermesError

DAY = 24 * 60

_WHICH_MIDNIGHT = "Midnight at the start or the end of that day? Write 00:00 or 23:59."
_CLOCK = r"(\d\d?)(?:[:.](\d\d))? ?(am|pm)?"
_TIME = re.compile(
    rf"(?<![\w:./-])(?<!every ){_CLOCK}(?![\w:./-]| (?:day|week|month|year|time)s?\b)"
)
_NAMES_A_DAY = re.compile(rf"\b(?:{WEEKDAY}|weekday|weekend|\d+(?:st|nd|rd|th)\b)")
_PART_OF_DAY = re.compile(r"\b(?:in the )?(morning|afternoon|evening|night)s?\b")
_USUAL_HOURS = {"morning": 8, "lunch": 12, "afternoon": 15, "evening": 19, "dinner": 19}
_USUAL_HOURS |= {"night": 21, "bed": 22}
_VAGUE = re.compile(r"\b(?:(?:after|before|around) )?(?:breakfast|lunch|dinner|bed)(?: ?time)?\b")
_WINDOW = re.compile(
    rf"(?:\bbetween|\bfrom|(?<!\S)(?=[\d:.apm]+ ?(?:-|–|to )))"
    rf" ?{_CLOCK} ?(?:and|to|until|-|–) ?{_CLOCK}(?![\w:./-]| (?:of )?{MONTH})"
)
_SPELLINGS = {
    r"\b([ap])\.m\b\.?|(?<=\d)([ap])\.m\b\.?": r"\1\2m",
    r"\b(?:12 )?noon\b": "12:00",
    r"(?<!every )(?<!in )\b([012]?\d)h([0-5]\d)\b(?! ?m)": r"\1:\2",
    r"\bat ([01]\d|2[0-3])([0-5]\d)\b(?!-)": r"at \1:\2",
    r"\bat (\d\d?) ([1-5][05])\b(?! (?:of )?[a-z]{3})": r"at \1:\2",  # seven thirty
    r"\bhalf past (\d\d?)\b": r"\1:30",
    r"\b(?:a )?quarter past (\d\d?)\b": r"\1:15",
}


def with_digits(words: str) -> str:
    """The words with each time of day written like 7:30 or 7:30pm."""
    for pattern, usual in _SPELLINGS.items():
        words = re.sub(pattern, usual, words)
    # Not 1 or 12, whose quarter before lies in the other half of the day.
    before = r"\b(?:a )?quarter to ([2-9]|1[013-9]|2[0-3])(?!\d)"
    return re.sub(before, lambda found: f"{int(found[1]) - 1}:45", words)


def has_time(words: str) -> bool:
    return bool(_TIME.search(_with_ordinal_dates(words)) or "midnight" in words)


def split_off_times(words: str) -> tuple[str, list[int]]:
    """The words that name days, and the times of day."""
    if "midnight" in words and not re.match(r"(at )?midnight$|every|daily|week", words):
        raise HermesError(_WHICH_MIDNIGHT)
    words = _VAGUE.sub("", re.sub(r"\b(?:12 )?midnight", "00:00", words))
    words = re.sub(r"\btonight\b", "today night", words)
    words = re.sub(r"\bthis(?= morning| afternoon| evening)", "today", words)
    if len(parts := _PART_OF_DAY.findall(words)) > 1:
        words = re.sub(r"(?<=\d) in the morning", "am", words)
        words = re.sub(r"(?<=\d) in the (?:afternoon|evening)", "pm", words)
        parts = _PART_OF_DAY.findall(words)
    words = re.sub(r"\b(every(?: other)?) (?=morning|afternoon|evening|night)", r"\1 day ", words)
    words = _with_ordinal_dates(_PART_OF_DAY.sub("", words))
    days = without_filler(_TIME.sub(" ", words))
    part = parts[0] if len(set(parts)) == 1 else ""
    # "Weekdays at 8" is the morning, but "at 8" and "tomorrow at 5" could be either.
    ambiguous = range(1, 7 if days and not part else 12)
    clocks = list(_TIME.finditer(words))
    times = sorted({_minutes(found.groups(""), part, ambiguous) for found in clocks})
    if len(times) > 1 and _NAMES_A_DAY.search(words, clocks[0].end(), clocks[-1].start()):
        raise HermesError("One job has the same times on all its days. Make a job for each.")
    often = re.search(r"\b(\d+) times a day\b", days)
    wanted = int(often[1]) if often else len(set(parts))
    if (often or wanted > 1) and wanted != len(times):
        raise HermesError(f"At which times? Give {wanted} times, as in `daily at 8am and 8pm`.")
    return days.replace(often[0], "daily") if often else days, times


def split_off_window(words: str) -> tuple[str, str]:
    """The other words, and those like `between 9 and 17` that go with a short interval."""
    if not SHORT_INTERVAL.search(words):
        return words, ""
    if re.search(r"\b(?:business|work|working|office|waking) hours|during the day\b", words):
        raise HermesError("Between which hours? Write, for example, `between 9 and 17`.")
    words = re.sub(r"\b(between|from) midnight\b", r"\1 00:00", words)
    words = re.sub(rf"\b((?:between|from) {_CLOCK} ?(?:and|to|until)) midnight\b", r"\1 24", words)
    found = _WINDOW.search(words)
    return (words.replace(found[0], " ", 1), found[0].strip()) if found else (words, "")


def split_off_repeats(words: str, window: str) -> tuple[str, list[int]]:
    """The words that name days, and the times of an interval that starts afresh on each."""
    found = SHORT_INTERVAL.search(words)
    if not found or not (seconds := interval(found[1].strip())) or seconds % 60:
        raise ValueError(words)
    step, words = seconds // 60, words.replace(found[0], " ", 1)
    if step >= DAY or (not window and DAY % step):
        raise HermesError("From what time to what time? Add, for example, `between 9 and 17`.")
    first, last = _window(window) if window else (0, DAY - 1)
    if past := re.search(r"\bat :([0-5]?\d)\b", words):
        first += (int(past[1]) - first) % 60
        words = words.replace(past[0], " ")
    days = without_filler(words)
    if days not in ("", "daily", "every day"):
        if last > DAY:
            raise HermesError("Which days are the hours after midnight on? Make a job for each.")
        last = min(last, DAY - 1)
    return days or "daily", sorted({minutes % DAY for minutes in range(first, last + 1, step)})


def example_time(words: str, after: int = -1) -> str:
    """A time that suits the words, and is later in the day than `after`."""
    hour = next((hour for part, hour in _USUAL_HOURS.items() if part in words), 9)
    if hour * 60 <= after:
        hour = after // 60 + 1
    return "23:59" if hour > 23 else f"{(hour - 1) % 12 + 1}{'am' if hour < 12 else 'pm'}"


def _with_ordinal_dates(words: str) -> str:
    """The 3 of "march 3" or "3 march" is no time."""
    words = re.sub(rf"(?<![:.-])\b(\d\d?) ((?:of )?{MONTH})", r"\1th \2", words)
    after_month = rf"(\d(?:st|nd|rd|th) (?:of )?)?\b({MONTH}) (\d\d?)\b(?![:.]| ?[ap]m)"
    return re.sub(after_month, lambda found: found[0] + ("" if found[1] else "th"), words)


def _window(words: str) -> tuple[int, int]:
    """Its first and last minute. The last is beyond a day's if it runs past midnight."""
    found = _WINDOW.search(words)
    assert found
    start, end = found.groups("")[:3], found.groups("")[3:]
    first = _minutes(start, "", range(1, 6))
    last = DAY if end[0] == "24" else _minutes(end, "", range(0))
    unmarked = not end[2] and not end[0].startswith("0")
    if unmarked and last <= first < last + DAY // 2:  # 9 to 5
        last += DAY // 2
    elif not start[2] and end[2] == "pm" and start[0][0] != "0" and first + DAY // 2 < last:
        raise HermesError(f"Is that from {start[0]}am or {start[0]}pm?")
    return first, last + DAY * (last <= first)


def _minutes(clock: tuple[str, ...], part: str, ambiguous: range) -> int:
    hours, minutes, half = clock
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
    checked = time(hour, int(minutes or 0))
    return checked.hour * 60 + checked.minute
