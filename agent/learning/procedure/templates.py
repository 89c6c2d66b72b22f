"""Text templates, and the words and numbers by which two texts are compared.

A template has `{name}` for a value, and `{{` and `}}` for braces. In a step's arguments,
`{#name}` is the value as a JSON number, and `{%name}` is the value encoded for a URL.
"""

import re
from collections.abc import Callable, Iterator, Mapping

NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
ENDS = " .?!。？！¿¡"  # at the ends of a request, these say nothing
# In these scripts no space marks where a word ends.
_UNSPACED = "\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([\w#%+-]+)\}")
_TOKEN = re.compile(rf"""(?!["'“„«‘(`¿¡])[^\s{_UNSPACED}]*[^\s{_UNSPACED}"'”»’)`?!.,;:]|\S""")
_QUOTED = re.compile(r'["“„«「](?!\s*["”“»」])([^"“”„«»「」]+)["”“»」]')
_WORD = re.compile(rf"{_LETTER}+|(?=\w)[{_UNSPACED}]")
_NUMBER = re.compile(r"(?:(?<!\w)-)?[0-9]+(?:\.[0-9]+)?")
_THOUSANDS = re.compile(r"(?<![\d.,])\d{1,3}(?:,\d{3})+(?!,?\d)")
_QUOTES = str.maketrans("“”„«»「」‘’", '"""""""\'\'')


def render(template: str, value_of: Callable[[str], str]) -> str:
    return _PLACEHOLDER.sub(
        lambda placeholder: value_of(placeholder[1]) if placeholder[1] else placeholder[0][0],
        template,
    )


def placeholders(template: str) -> list[str]:
    return [name for name in _PLACEHOLDER.findall(template) if name]


def names_in(template: str) -> set[str]:
    return {placeholder.lstrip("#%") for placeholder in placeholders(template)}


def literal_text(template: str) -> str:
    """The template's own text, with a space for each placeholder."""
    return render(template, lambda _: " ")


def to_template(text: str, known: Mapping[str, str]) -> str:
    """The template for `text`, with a placeholder wherever a known value is a whole word."""
    names = sorted(filter(known.get, known), key=lambda name: -len(known[name]))
    found = [(*span, name) for name in names for span in _whole_word_spans(known[name], text)]
    template, done = "", 0
    for start, end, name in sorted(found, key=lambda each: each[0]):
        if start >= done:
            template, done = f"{template}{_escape(text[done:start])}{{{name}}}", end
    return template + _escape(text[done:])


def wording_of(request: str, values: Mapping[str, str]) -> str:
    """ "Weather in Oslo?" is "weather in {city}", if Oslo is the value of `city`."""
    return fold(to_template(request, values)).strip(ENDS)


def find(value: str, text: str) -> str | None:
    """The value as `text` spells it, if it occurs there as a whole word."""
    return next((text[start:end] for start, end in _whole_word_spans(value, text)), None)


def _escape(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _whole_word_spans(value: str, text: str) -> Iterator[tuple[int, int]]:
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


def fold(text: str) -> str:
    """Without differences of case, spacing or the style of quotation marks."""
    return " ".join(text.translate(_QUOTES).casefold().split())


def tokens(message: str) -> list[tuple[int, int]]:
    """Where each word, path, mark, unspaced character or quoted text starts and ends."""
    spans, done = list[tuple[int, int]](), 0
    for quoted in _QUOTED.finditer(message):
        spans += [found.span() for found in _TOKEN.finditer(message, done, quoted.start())]
        (start, end), done = quoted.span(1), quoted.end()
        spans += [(start - 1, start), (start, end), (end, done)]
    return spans + [found.span() for found in _TOKEN.finditer(message, done)]


def words(text: str) -> set[str]:
    return set(_WORD.findall(fold(text)))


def share_words(one: str, other: str) -> bool:
    """Whether the shorter text has half of its words in the other."""
    ours, theirs = words(one), words(other)
    return 2 * len(ours & theirs) >= min(len(ours), len(theirs)) > 0


def numbers(text: str) -> set[float]:
    ungrouped = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), text)
    return set(map(float, _NUMBER.findall(ungrouped)))


def terms(text: str) -> set[str | float]:
    """The numbers, and the words that are long enough to say what a text is about."""
    return {*numbers(text), *(word for word in words(text) if len(word) > 3 or not word.isascii())}
