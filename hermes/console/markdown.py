"""Markdown as data, from which the page makes elements. No HTML is ever written."""

from dataclasses import dataclass

from adapters.control_socket import Json
from adapters.markup.blocks import Block, Span, Spans
from adapters.markup.parse import parse
from adapters.markup.tables import Table

MAX_CHARACTERS = 50_000  # more would take seconds to parse, each time the page is opened


@dataclass(frozen=True)
class _TableBlock(Block):
    table: Table | None = None


def blocks_of(markdown: str) -> list[Json]:
    if len(markdown) > MAX_CHARACTERS:
        return [_block(Block((Span(markdown),), "code"))]
    return [_block(block) for block in parse(markdown, _table_block)]


def _table_block(table: Table) -> list[Block]:
    return [_TableBlock((Span("|"),), "table", table=table)]  # with no text it would count as blank


def _block(block: Block) -> Json:
    names = ("kind", "level", "language", "quotes", "indent", "marker", "tight")
    fields = {name: value for name in names if (value := getattr(block, name))}
    if isinstance(block, _TableBlock) and (table := block.table):
        rows = [[_spans(cell) for cell in row] for row in (table.header, *table.rows)]
        return fields | {"rows": rows, "dashes": table.dashes}
    return fields | {"spans": _spans(block.spans)}


def _spans(spans: Spans) -> list[Json]:
    return [{"text": s.text, "marks": [mark.kind for mark in s.marks], "url": s.url} for s in spans]
