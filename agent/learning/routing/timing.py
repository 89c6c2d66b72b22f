"""Checks of whether time alone could change an answer. When in doubt, it could."""

import bisect
import contextlib
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

from agent.learning.procedure.interpreter import RunContext
from agent.learning.procedure.model import leaves
from agent.learning.procedure.results import body, parsed

NOW_WITHIN_SECONDS = 120
CHAT_WITHIN_MINUTES = 15
SEVERAL_DAYS = 3
_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?|\b[12]\d{9}(\d{3}|\.\d+)?\b"
)
_CLOCK = re.compile(
    r"(?<![\d.])(\d\d?)(?:[:h](\d\d)(?!\d)|(?:\.(\d\d))? ?(?:[ap]\.?m\b|uhr\b|[時时点시]))",
    re.IGNORECASE,
)
_HOUR_WORDS = (
    "one two three four five six seven eight nine ten eleven twelve/noon/midnight",
    "eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf/mittag",
    "una dos tres cuatro cinco seis siete ocho nueve diez once doce/mediodía",
    "une deux trois quatre cinq six sept huit neuf dix onze douze/midi",
    "一 二/两 三 四 五 六 七 八 九 十 十一 十二",
)
_HOURS = {w: n for row in _HOUR_WORDS for n, ws in enumerate(row.split(), 1) for w in ws.split("/")}
_WORD = re.compile(r"[a-zà-ü]+|[一二两三四五六七八九十]+(?=[点點時])")
_MINUTES_IN_WORDS = re.compile(
    r"\b(half|quarter|past|fifteen|twenty|thirty|forty|fifty|halb|viertel|media|cuarto|menos"
    r"|demie?|quart|moins)\b|[点點時][半一二三四五]"
)
_DATE = re.compile(  # but not a version, such as 3.12.10
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d[月日]"
    r"|(?<![\d.])(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d)(?!\.?\d)"
)
_SMALL_NUMBER = re.compile(r"(?<![\w.,#])([012]?\d|3[01])(?![\d%]|[.,]\d)")
_BARE_HOUR = re.compile(
    r"(?:(?<=[^\W\d] )|(?<=\d-))\d\d?(?:\.\d\d)?(?![\d%]|[.,]\d)|\b\d\d?(?=-\d|h\b)"
)
_URL = re.compile(r"https?://\S+")


def own_timestamps(result: str, context: RunContext) -> set[str]:
    """The timestamps that give the time of the run itself, and make each result differ."""
    return {found[0] for found in _MOMENT.finditer(result) if _is_now(found[0], context)}


def _is_now(stamp: str, context: RunContext) -> bool:
    readings = []
    with contextlib.suppress(ValueError):
        if stamp[:10].isdigit():
            readings = [float(stamp[:10])]
        else:
            moment = datetime.fromisoformat(stamp)
            zones = [moment.tzinfo] if moment.tzinfo else [context.zone, UTC]
            readings = [moment.replace(tzinfo=zone).timestamp() for zone in zones]
    return any(abs(at - context.at) < NOW_WITHIN_SECONDS for at in readings)


def holds_a_time(text: str) -> bool:
    return any(pattern.search(_URL.sub("", text)) for pattern in (_MOMENT, _CLOCK, _DATE))


def prose_of(results: Iterable[str]) -> str:
    """Their text, without the numbers of JSON, which count things far more often than hours."""
    found = ((result, parsed(result)) for result in results)
    parts = (leaf for result, value in found for _, leaf in leaves(value or body(result)))
    return "\n".join(part for part in parts if isinstance(part, str))


def why_not_now(
    now: datetime, seen: Sequence[datetime], prose: str, background: str, *, in_chat: bool
) -> str:
    """Empty if what held at the times `seen` must hold now.

    `prose` is the request and the results, and `background` what else the agent is told.
    """
    prose = _URL.sub("", prose)
    if not any(at.date() == now.date() for at in seen):
        if _SMALL_NUMBER.search(prose):  # as in "rent is due on the 15th"
            return "it is a new day, and a number that it reads could be a date"
        if not _is_like_other_days(now, seen):
            return "it has not been checked on such a day"
    named = [*_hours_in(prose), *_hours_in(background)]
    cuts = sorted({(hour + half) % 24 for hour in named if hour <= 24 for half in (0, 12)})
    alike = (at for at in seen if at.weekday() == now.weekday())
    near = any(bisect.bisect(cuts, _hour(at)) == bisect.bisect(cuts, _hour(now)) for at in alike)
    if in_chat:  # anything said earlier in the conversation may have named a time
        near &= any(abs(_hour(at) - _hour(now)) * 60 <= CHAT_WITHIN_MINUTES for at in seen)
    else:
        near &= any(at.hour // 6 == now.hour // 6 for at in seen)
    return "" if near else "it has not been checked at this time of day"


def _is_like_other_days(now: datetime, seen: Sequence[datetime]) -> bool:
    """Words can name a weekday, or a month's first or last day, and those are not looked for."""
    same_month = f"{max(seen):%Y%m}" == f"{now:%Y%m}" == f"{now + timedelta(1):%Y%m}"
    same_weekday = any(at.weekday() == now.weekday() for at in seen)
    return same_month and same_weekday and len({at.date() for at in seen}) >= SEVERAL_DAYS


def _hours_in(text: str) -> set[float]:
    """Each time of day that the text might name. A false one costs only a model call."""
    text = text.casefold()
    hours = {int(hour) + int(a or b or 0) / 60 for hour, a, b in _CLOCK.findall(text)}
    bare = (each.partition(".") for each in _BARE_HOUR.findall(text))
    hours |= {int(hour) + int(minutes or 0) / 60 for hour, _, minutes in bare}
    hours |= {_HOURS[word] for word in _WORD.findall(text) if word in _HOURS}
    quarters = range(-3, 4) if _MINUTES_IN_WORDS.search(text) else [0]
    return {hour + quarter / 4 for hour in hours for quarter in quarters}


def _hour(at: datetime) -> float:
    return at.hour + at.minute / 60
