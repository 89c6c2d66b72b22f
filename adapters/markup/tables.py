"""Layouts of a table as blocks."""

from dataclasses import dataclass
from itertools import zip_longest
from unicodedata import category, east_asian_width

from adapters.markup.blocks import (
    SYNTAX,
    Block,
    Span,
    Spans,
    bold,
    joined,
    spell_out_links,
    text_of,
)

_MAX_GRID_WIDTH = 72  # a wider grid wraps, and then its columns mean nothing
_MAX_LABEL = 60
_MAX_NATIVE_COLUMNS = 20
_MAX_NATIVE_ROW = 300  # escaped at worst, a header and one row still fit in a message

Row = list[Spans]


@dataclass(frozen=True)
class Table:
    """A parsed table, before it is laid out."""

    header: Row
    dashes: list[str]  # the cells under the header, such as "--:"
    rows: list[Row]  # some may be longer or shorter than the header


def as_text(table: Table) -> list[Block]:
    """An aligned grid in a code block or, if that would be too wide, one record for each row."""
    rows = [[text_of(spell_out_links(c)) for c in row] for row in (table.header, *table.rows)]
    if max(map(len, rows)) * 3 > _MAX_GRID_WIDTH:
        return _records(table)
    widths = [max(map(_width, column)) for column in zip_longest(*rows, fillvalue="")]
    if sum(widths) + 3 * (len(widths) - 1) > _MAX_GRID_WIDTH:
        return _records(table)
    dashes = table.dashes + ["-"] * len(widths)
    top, *lines = [" | ".join(map(_pad, row, widths, dashes)).rstrip() for row in rows]
    header = f"{top}\n{'-+-'.join('-' * width for width in widths)}\n"
    body = "\n".join(lines).rstrip()
    if not body or len(header) > 4 * _MAX_GRID_WIDTH:
        return [Block((Span((header + body).rstrip()),), "code")]
    return [Block((Span(body),), "code", header=(Span(header),))]


def as_markdown(table: Table) -> list[Block]:
    """A pipe table, for a platform that draws those, unless it is too large to cut by rows."""
    rows = [table.header, *table.rows]
    columns = max(map(len, rows))
    longest = max(sum(len(text_of(spell_out_links(cell))) for cell in row) for row in rows)
    if not table.rows or columns > _MAX_NATIVE_COLUMNS or longest > _MAX_NATIVE_ROW:
        return as_text(table)

    def line(row: Row) -> Spans:
        return (Span("| ", (SYNTAX,)), *joined(Span(" | ", (SYNTAX,)), row), Span(" |", (SYNTAX,)))

    dashes = (table.dashes + ["-"] * columns)[:columns]
    rule = "".join(f"|{_shortened(cell)}" for cell in dashes)
    top = line(table.header + [()] * (columns - len(table.header)))
    body = joined(Span("\n", (SYNTAX,)), map(line, table.rows))
    return [Block(body, "table", header=(*top, Span(f"\n{rule}|\n", (SYNTAX,))))]


def _shortened(dashes: str) -> str:
    """Three dashes, with the colons that align the column."""
    return (":" if dashes.startswith(":") else "") + "---" + (":" if dashes.endswith(":") else "")


def _records(table: Table) -> list[Block]:
    labels = [bold(cell) for cell in table.header]
    if not table.rows or any(len(text_of(spell_out_links(c))) > _MAX_LABEL for c in labels):
        lines = [joined(Span(" | "), row) for row in (labels, *table.rows)]
        return [Block(joined(Span("\n"), lines))]
    blocks = []
    for index, row in enumerate(table.rows):
        # The first record names every column, so that an empty column's heading is not lost.
        fields = zip_longest(labels[: len(row)] if index else labels, row, fillvalue=())
        lines = [joined(Span(": "), filter(None, field)) for field in fields]
        if spans := joined(Span("\n"), filter(None, lines)):
            blocks.append(Block(spans))
    return blocks


def _pad(text: str, width: int, dashes: str) -> str:
    spare = width - _width(text)
    left = 0 if not dashes.endswith(":") else spare // 2 if dashes.startswith(":") else spare
    return " " * left + text + " " * (spare - left)


def _width(text: str) -> int:
    """Columns in a monospace font."""
    if text.isascii():
        return len(text)
    visible = [character for character in text if category(character) not in ("Mn", "Me", "Cf")]
    wide = sum(east_asian_width(character) in "WF" for character in visible)
    return len(visible) + wide + text.count("\ufe0f")  # the selector makes a symbol an emoji
