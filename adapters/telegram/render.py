"""Markdown as Telegram's text with entities, which needs no escaping."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, zip_longest
from typing import Any

from adapters.base import REPEAT_MARK, Part
from adapters.markup.blocks import CODE, Block, Span, bold, units
from adapters.markup.parse import parse
from adapters.markup.plain import gap_above, laid_out
from adapters.markup.split import split
from adapters.markup.writer import ZERO_WIDTH_SPACE

_LIMIT = 4096 - units(REPEAT_MARK)
_MAX_ENTITIES = 100  # Telegram ignores the rest

# An address such as https://example.com/@name is matched so that it can be left alone.
_MENTION = re.compile(
    r"https?://(?:[a-z0-9-]+\.)+[a-z]{2,}/[\w./@%-]*|(?P<name>(?<!\w)@(?:[A-Za-z0-9_]+|\Z))"
)


def render(markdown: str) -> list[Part]:
    return split(parse(markdown), _draw, _LIMIT)


def without_entities(text: str, entities: Sequence[Mapping[str, Any]]) -> str:
    """For when Telegram refuses them: addresses are spelled out, and @name is broken up."""
    encoded, done, spelled = text.encode("utf-16-le"), 0, ""
    links = [entity for entity in entities if "url" in entity]
    for link, following in zip_longest(links, links[1:]):
        end, url = 2 * (link["offset"] + link["length"]), link["url"]
        gap = encoded[end : 2 * following["offset"]].decode("utf-16-le") if following else ""
        if following and following["url"] == url and not gap.strip():
            continue  # a label with several styles is several entities
        piece, done = encoded[done:end].decode("utf-16-le"), end
        spelled += piece if piece.endswith(url) else f"{piece} ({url})"
    return _MENTION.sub(
        lambda match: match[0].replace("@", "@" + ZERO_WIDTH_SPACE) if match["name"] else match[0],
        spelled + encoded[done:].decode("utf-16-le"),
    )


class _Message:
    """A text with its entities, while it is being drawn."""

    def __init__(self) -> None:
        self.text = ""
        self.length = 0
        self.entities: list[dict[str, Any]] = []

    def write(self, text: str) -> None:
        self.text += text
        self.length += units(text)

    def cover(self, start: int, kind: str, **details: str) -> None:
        """Put an entity over what has been written since `start`."""
        if self.length > start:
            entity = {"type": kind, "offset": start, "length": self.length - start}
            self.entities.append(entity | {key: value for key, value in details.items() if value})


def _draw(blocks: Sequence[Block]) -> Part | None:
    message = _Message()
    for quoted, run in groupby(blocks, key=lambda block: block.quotes > 0):
        starts = []
        for block in run:
            if message.text:
                message.write(gap_above(block))
            starts.append(message.length)
            _write(message, block)
        if quoted:
            message.cover(starts[0], "blockquote")
    entities = sorted(message.entities, key=_outermost_first)
    # Room is left for what `without_entities` adds, which also keeps within the size of entities.
    spelled = sum(units(f" ({entity['url']})") for entity in entities if "url" in entity)
    if message.length + spelled + message.text.count("@") > _LIMIT or len(entities) > _MAX_ENTITIES:
        return None
    return Part(message.text, {"entities": entities} if entities else {})


def _outermost_first(entity: dict[str, Any]) -> tuple[int, int, bool]:
    return entity["offset"], -entity["length"], entity["type"] != "blockquote"


def _write(message: _Message, block: Block) -> None:
    spans = laid_out(block, quotes=max(0, block.quotes - 1))  # quote entities do not nest
    if block.kind == "code":
        start = message.length
        for span in spans:
            message.write(span.text)
        message.cover(start, "pre", language=block.language)
        return
    for span in bold(spans) if block.kind == "heading" else spans:
        for text, marks in _allowed(span):
            start = message.length
            message.write(text)
            for kind, url in marks if text.strip() else ():
                message.cover(start, "text_link" if url else kind, url=url)


def _allowed(span: Span) -> Iterator[Span]:
    """Code cannot overlap another style. Covering @name with it keeps that from being a mention."""
    if span.url:
        yield Span(span.text, tuple(mark for mark in span.marks if mark != CODE))
    elif CODE in span.marks:
        yield Span(span.text, (CODE,))
    else:
        done = 0
        for match in _MENTION.finditer(span.text) if "@" in span.text else ():
            if match["name"]:
                yield Span(span.text[done : match.start()], span.marks)
                yield Span(match["name"], (CODE,))
                done = match.end()
        yield Span(span.text[done:], span.marks)
