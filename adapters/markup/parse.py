"""The parser of Markdown into blocks."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from markdown_it.token import Token

from adapters.markup.blocks import BOLD, CODE, RULE, Block, Mark, Span, Spans, merged, text_of
from adapters.markup.syntax import ChatMarkdown
from adapters.markup.tables import Table, as_text

_MARKDOWN = ChatMarkdown()
_STYLES = {"strong": BOLD, "em": Mark("italic"), "s": Mark("strikethrough")}
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)

TableLayout = Callable[[Table], list[Block]]


def parse(markdown: str, lay_out: TableLayout = as_text) -> list[Block]:
    """Any text is valid, and only blank text gives no blocks."""
    markdown = re.sub("[\0\ud800-\udfff]", "\ufffd", re.sub(r"\r\n?", "\n", markdown))
    if not markdown.strip():
        return []
    reader = _Reader(markdown.split("\n"), lay_out)
    blocks = list(reader.children(_tree(_MARKDOWN.parse(markdown))))
    if any(block.text.strip() for block in blocks):
        return blocks
    return [Block((Span(markdown.strip()),))]  # nothing but markup, such as a lone ">"


@dataclass(slots=True)
class _Node:
    """A token of markdown-it's, with the tokens that it encloses."""

    token: Token
    children: list["_Node"]


def _tree(tokens: Sequence[Token]) -> list[_Node]:
    levels: list[list[_Node]] = [[]]
    for token in tokens:
        if token.nesting < 0:
            levels.pop()
            continue
        levels[-1].append(node := _Node(token, []))
        if token.nesting > 0:
            levels.append(node.children)
    return levels[0]


@dataclass(frozen=True)
class _Reader:
    """A converter of the token tree into flat blocks."""

    lines: list[str]
    lay_out: TableLayout

    def children(self, nodes: list[_Node]) -> Iterator[Block]:
        for node in nodes:
            yield from self._spaced(node, list(self._blocks(node)))

    def _spaced(self, node: _Node, blocks: list[Block]) -> list[Block]:
        """A blank line stands above a block exactly where the source has one."""
        line = node.token.map[0] if node.token.map else 0
        if blocks and line and not blocks[0].tight and self.lines[line - 1].strip("> \t"):
            blocks[0] = replace(blocks[0], tight=True)
        return blocks

    def _blocks(self, node: _Node) -> Iterator[Block]:
        token = node.token
        match token.type:
            case "paragraph_open":
                if text_of(spans := _spans(node.children[0].token)).strip():
                    yield Block(spans)
            case "heading_open":
                spans = _one_line(_spans(node.children[0].token))
                yield Block(spans, "heading", int(token.tag[1])) if spans else _text(token.markup)
            case "fence" | "code_block":
                yield from _code(token)
            case "hr":
                yield Block((Span(RULE),), "rule")
            case "table":
                header, dashes, *rows = token.meta["rows"]
                cells = [[_cell(cell) for cell in row] for row in (header, *rows)]
                yield from self.lay_out(Table(cells[0], dashes, cells[1:]))
            case "blockquote_open":
                for block in self.children(node.children):
                    yield replace(block, quotes=block.quotes + 1)
            case _:
                yield from self._list(node.children)

    def _list(self, items: list[_Node]) -> Iterator[Block]:
        first = items[0].token.info
        counts_itself = any(item.token.info != first for item in items)
        for index, item in enumerate(items):
            number = item.token.info
            if number and index and not counts_itself:
                number = str(int(first) + index)
            marker = f"{number}{item.token.markup} "
            yield from self._spaced(item, list(self._item(item, marker)))

    def _item(self, item: _Node, marker: str) -> Iterator[Block]:
        blocks = list(self.children(item.children))
        if blocks and blocks[0].kind in ("text", "heading") and not _is_nested(blocks[0]):
            yield replace(blocks.pop(0), marker=marker)
        else:
            yield _text(marker.strip())
            blocks[:1] = [replace(block, tight=True) for block in blocks[:1]]
        for block in blocks:
            # No chat can indent a quote, so one inside a list starts at the margin.
            yield block if block.quotes else replace(block, indent=block.indent + len(marker))


def _is_nested(block: Block) -> bool:
    return bool(block.marker or block.quotes or block.indent)


def _text(text: str) -> Block:
    return Block((Span(text),))


def _code(token: Token) -> Iterator[Block]:
    info, code = token.info.strip(), token.content.rstrip().lstrip("\n")
    if info and not (code and _LANGUAGE.fullmatch(info)):
        yield _text(info)  # a file name, or words that were never meant as a language
        info = ""
    if code:
        yield Block((Span(code),), "code", language=info)


def _cell(source: str) -> Spans:
    return tuple(
        span if CODE in span.marks else Span(re.sub(r"<br ?/?>", " ", span.text), span.marks)
        for span in _spans(_MARKDOWN.parseInline(source)[0])
    )


def _one_line(spans: Spans) -> Spans:
    return tuple(Span(text.replace("\n", " "), marks) for text, marks in spans)


def _spans(inline: Token) -> Spans:
    return merged(_inline(inline.children or [], ()))


def _inline(tokens: Sequence[Token], outer: tuple[Mark, ...]) -> list[Span]:
    spans: list[Span] = []
    stack = [outer]
    link, label_start = Token("", "", 0), 0
    for token in tokens:
        marks = stack[-1]
        if token.type == "link_open":
            link, label_start = token, len(spans)
            stack.append(_linked(marks, token))
        elif token.type == "link_close":
            stack.pop()
            spans += _after_label(link, spans[label_start:], stack[-1])
        elif token.type == "image":
            label = _inline(token.children or [], _linked(marks, token))
            spans += label + _after_label(token, label, marks)
        elif token.nesting > 0:
            style = _STYLES[token.tag]
            stack.append(marks if style in marks else (*marks, style))
        elif token.nesting < 0:
            stack.pop()
        else:
            code = token.type == "code_inline"
            spans.append(Span(token.content, (*marks, CODE) if code else marks))
    return spans


def _url(link: Token) -> str:
    return str(link.attrs.get("href") or link.attrs.get("src") or "")


def _linked(marks: tuple[Mark, ...], link: Token) -> tuple[Mark, ...]:
    if not _url(link) or any(mark.url for mark in marks):
        return marks
    return (*marks, Mark("link", _url(link)))


def _after_label(link: Token, label: list[Span], marks: tuple[Mark, ...]) -> list[Span]:
    """Whatever a link holds that its label does not show."""
    url, inside = _url(link), _linked(marks, link)
    spans = []
    if not text_of(label).strip():
        spans.append(Span(url or "[]()", inside))
    elif inside == marks:  # it leads nowhere, or lies within another link
        spans.append(Span(f" ({url})", marks))
    if title := link.attrs.get("title"):
        spans.append(Span(f" ({title})", marks))
    return spans
