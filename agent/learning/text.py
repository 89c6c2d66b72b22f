"""Text with holes in it, and the words and numbers by which two texts are compared.

A template has `{name}` for a value, and `{{` and `}}` for braces.
"""

import re
from collections.abc import Callable, Iterator, Mapping

from agent.learning.slots import MAX_VALUE, fold
from agent.learning.triggers import escape

NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
MAX_PHRASE_TOKENS = 12
# In these scripts no space marks where a word ends.
_UNSPACED = "\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_HOLE = re.compile(r"\{\{|\}\}|\{([\w#+-]+)\}")
_TOKEN = re.compile(rf"""(?!["'“„«‘(`])[^\s{_UNSPACED}]*[^\s{_UNSPACED}"'”»’)`?!.,;:]|\S""")
_WORD = re.compile(rf"{_LETTER}+|(?=\w)[{_UNSPACED}]")
_PIECE = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_NUMBER = re.compile(r"(?:(?<!\w)-)?[0-9]+(?:\.[0-9]+)?")
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)")
_LIST_NUMBER = re.compile(r"^ *\d+[.)] ", re.MULTILINE)
_CONDITION = re.compile(r"\b(if|unless|whether|whenever|only when|in case)\b", re.IGNORECASE)
_NAMED_DAY = re.compile(
    r"\b((mon|tues|wednes|thurs|fri|satur|sun)day|weekend|(this|next|last) (week|month)"
    r"|january|february|march|april|june|july|august|(septem|octo|novem|decem)ber"
    r"|may \d+|\d+ may|\d+(st|nd|rd|th)|\d+[-/.]\d+[-/.]\d+)\b",
    re.IGNORECASE,
)
# A backstop: words that point at something else, and words that say nothing of what is wanted.
_POINTING = """about again also and another continue do else for go how it more next no now ok okay
    on once one other repeat same sure that the them then there these they this those what
    yeah yes"""
_COMMON = "does from give have here much please show tell when where which with"


def render(template: str, value_of: Callable[[str], str]) -> str:
    return _HOLE.sub(lambda hole: value_of(hole[1]) if hole[1] else hole[0][0], template)


def holes(template: str) -> list[str]:
    return [name for name in _HOLE.findall(template) if name]


def fixed(template: str) -> str:
    return render(template, lambda _: " ")


def abstract(text: str, known: Mapping[str, str]) -> str:
    """The template that gives `text`, with a hole wherever a known value stands by itself."""
    names = sorted(filter(known.get, known), key=lambda name: -len(known[name]))
    found = [(*span, name) for name in names for span in _alone(known[name], text)]
    template, done = "", 0
    for start, end, name in sorted(found, key=lambda each: each[0]):
        if start >= done:
            template, done = f"{template}{escape(text[done:start])}{{{name}}}", end
    return template + escape(text[done:])


def find(value: str, text: str) -> str | None:
    """The value as `text` spells it, if it stands there by itself."""
    return next((text[start:end] for start, end in _alone(value, text)), None)


def _alone(value: str, text: str) -> Iterator[tuple[int, int]]:
    if not value or value.casefold() not in text.casefold():
        return
    before = rf"(?<!{_LETTER})(?<!\d)" if re.match(rf"{_LETTER}|\d", value) else ""
    after = rf"(?!{_LETTER}|\d)" if re.match(_LETTER, value[-1]) else ""
    if value[0].isdigit():
        before += r"(?<!\d\.)"
    if value[-1].isdigit():  # a unit may follow
        after = r"(?!\.?\d)"
    # Kept apart from the value, as a pattern with _LETTER in it takes milliseconds to compile.
    opens, closes = re.compile(before), re.compile(after)
    for found in re.finditer(f"(?=({re.escape(value)}))", text, re.IGNORECASE):
        if opens.match(text, found.start(1)) and closes.match(text, found.end(1)):
            yield found.span(1)


def tokens(message: str) -> list[tuple[int, int]]:
    """Where each word, path, mark or unspaced character of a short message starts and ends."""
    return [found.span() for found in _TOKEN.finditer(message)]


def pieces(text: str) -> list[tuple[int, int]]:
    """Finer than `tokens`: every mark is a piece by itself."""
    return [found.span() for found in _PIECE.finditer(text)]


def phrases(message: str) -> Iterator[tuple[int, int]]:
    """Each stretch of a short message that could be the value of a slot."""
    spans = tokens(message)
    for first, (start, _) in enumerate(spans):
        for _, end in spans[first : first + MAX_PHRASE_TOKENS]:
            if end - start <= MAX_VALUE and any(map(str.isalnum, message[start:end])):
                yield start, end


def words(text: str) -> set[str]:
    return set(_WORD.findall(fold(text)))


def telling(text: str) -> set[str]:
    """The words that say what a text is about."""
    long = {word for word in words(text) if len(word) > 3 or not word.isascii()}
    return long.difference(_POINTING.split(), _COMMON.split())


def only_points(text: str) -> bool:
    return words(text).issubset(_POINTING.split())


def has_a_condition(text: str) -> bool:
    return bool(_CONDITION.search(text))


def names_a_day(text: str) -> bool:
    """One that is not always the same number of days from today."""
    return bool(_NAMED_DAY.search(text))


def counts_from_today(template: str) -> bool:
    return any(name.startswith("today") for name in holes(template))


def overlap(wanted: set[str], given: set[str]) -> float:
    return len(wanted & given) / len(wanted) if wanted else 0


def ungrouped(text: str) -> str:
    """With 3,100 written as 3100."""
    return _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)


def numbers(text: str) -> list[float]:
    """Each once, in order, but for those that only number a list."""
    found = _NUMBER.findall(ungrouped(_LIST_NUMBER.sub("", text)))
    return list(dict.fromkeys(map(float, found)))


def facts(text: str) -> set[str | float]:
    return {*words(text), *numbers(text)}
