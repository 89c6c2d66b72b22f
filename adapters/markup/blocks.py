"""The flat model that Markdown is parsed into and that every platform draws from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

RULE = "─" * 12


class Mark(NamedTuple):
    """One style of a span, such as bold or a link."""

    kind: Literal["bold", "italic", "strikethrough", "code", "link", "syntax"]
    url: str = ""


BOLD = Mark("bold")
CODE = Mark("code")
SYNTAX = Mark("syntax")  # Markdown of our own making, which must not be escaped


class Span(NamedTuple):
    """A run of text in one style."""

    text: str
    marks: tuple[Mark, ...] = ()  # outermost first

    @property
    def url(self) -> str:
        for mark in self.marks:
            if mark.url:
                return mark.url
        return ""


Spans = tuple[Span, ...]


@dataclass(frozen=True)
class Block:
    """A paragraph or the like. It carries its own nesting, so any run of blocks can be drawn."""

    spans: Spans = ()
    kind: Literal["text", "heading", "code", "table", "rule"] = "text"
    level: int = 0  # of a heading
    language: str = ""  # of code
    header: Spans = ()  # a table's first lines, repeated above each piece of it
    quotes: int = 0  # how many quotes it is inside
    indent: int = 0  # columns before the marker, or before the text if there is none
    marker: str = ""  # such as "- " or "2. ", on the first block of a list item
    tight: bool = False  # no blank line above

    @cached_property
    def text(self) -> str:
        return text_of(self.spans)

    def before(self, end: int) -> "Block":
        spans = []
        for text, marks in self.spans:
            if end <= 0:
                break
            spans.append(Span(text[:end], marks))
            end -= len(text)
        return replace(self, spans=tuple(spans))

    def after(self, start: int) -> "Block":
        spans = []
        for span in self.spans:
            if start < len(span.text):
                spans.append(Span(span.text[start:], span.marks) if start > 0 else span)
            start -= len(span.text)
        return replace(self, spans=tuple(spans), indent=self.indent + len(self.marker), marker="")


def units(text: str) -> int:
    """The length in UTF-16 units, which no platform's own count of characters exceeds."""
    return len(text.encode("utf-16-le")) // 2


def text_of(spans: Iterable[Span]) -> str:
    return "".join([span.text for span in spans])


def merged(spans: Iterable[Span]) -> Spans:
    runs = groupby((span for span in spans if span.text), key=lambda span: span.marks)
    return tuple(Span(text_of(run), marks) for marks, run in runs)


def joined(separator: Span, pieces: Iterable[Sequence[Span]]) -> Spans:
    return merged([span for piece in pieces for span in (separator, *piece)][1:])


def bold(spans: Spans) -> Spans:
    return merged(Span(text, (BOLD, *(m for m in marks if m != BOLD))) for text, marks in spans)


def spell_out_links(spans: Spans, keep: Callable[[str, str], bool] | None = None) -> Spans:
    """Turn each link into its label followed by its address, unless `keep(label, url)`."""
    if not any(mark.url for span in spans for mark in span.marks):
        return spans
    spelled: list[Span] = []
    for url, group in groupby(spans, key=lambda span: span.url):
        run = list(group)
        if not url or (keep and keep(text_of(run), url)):
            spelled += run
            continue
        label = [Span(text, tuple(m for m in marks if not m.url)) for text, marks in run]
        address = url.removeprefix("mailto:")
        spelled += label if text_of(label) in (url, address) else [*label, Span(f" ({address})")]
    return merged(spelled)
