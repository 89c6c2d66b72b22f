"""Markdown for Slack, which draws nearly all of it, with plain text to fall back on."""

import html
import re
from collections.abc import Sequence

from adapters.base import REPEAT_MARK, Part
from adapters.markup.blocks import Block, units
from adapters.markup.parse import parse
from adapters.markup.plain import plain_text
from adapters.markup.split import split
from adapters.markup.tables import as_markdown
from adapters.markup.writer import ZERO_WIDTH_SPACE, Writer, backticks_around, code_span

_TEXT_LIMIT = 3999 - units(REPEAT_MARK)  # chat.update takes no more, and it counts bytes
_MARKDOWN_LIMIT = 11_000
_MAX_BLOCKS = 45  # of 50, once Slack has expanded the Markdown; buttons need some too

# Code has no escapes, so a ping there is broken by an invisible character. <!DOCTYPE> and
# <!-- --> ping nobody, and stay fit to copy.
_PING_IN_CODE = re.compile(r"<(?=@|!(?!--|doctype|\[))", re.IGNORECASE)
_BROADCAST = re.compile(r"(?<![A-Za-z0-9/])@(?=(?:here|channel|everyone)\b)", re.IGNORECASE)


def render(markdown: str) -> list[Part]:
    return split(parse(markdown, as_markdown), _draw, _TEXT_LIMIT)


def _draw(blocks: Sequence[Block]) -> Part | None:
    if _expanded(blocks) > _MAX_BLOCKS or sum(block.kind == "table" for block in blocks) > 1:
        return None  # a message may hold only one table
    text = html.escape(plain_text(blocks), quote=False)
    if len(text.encode()) > _TEXT_LIMIT:
        return None
    markdown = _SlackWriter().write(blocks)
    return Part(text, {"markdown": markdown}) if units(markdown) <= _MARKDOWN_LIMIT else None


def _expanded(blocks: Sequence[Block]) -> int:
    """At most how many blocks Slack makes: a run of plain paragraphs and list items is one."""
    count, in_run = 0, False
    for block in blocks:
        ordinary = block.kind == "text" and not block.quotes
        count += not (ordinary and in_run)
        in_run = ordinary
    return count


class _SlackWriter(Writer):
    """A writer of Slack's dialect of Markdown."""

    def escape(self, text: str, block: Block) -> str:
        text = re.sub(r"&(?=#?\w+;)", "&amp;", text)
        text = re.sub(r"<(?! )", "&lt;", text)
        return _keep_in_cell(_BROADCAST.sub("@" + ZERO_WIDTH_SPACE, text), block)

    def inline_code(self, code: str, block: Block) -> str:
        return _keep_in_cell(code_span(_without_pings(code)), block)

    def fenced(self, code: str, language: str) -> str:
        fence = backticks_around(code, at_least=3)
        return f"{fence}{language}\n{_without_pings(code)}\n{fence}"


def _without_pings(code: str) -> str:
    return _PING_IN_CODE.sub("<" + ZERO_WIDTH_SPACE, code)


def _keep_in_cell(markdown: str, block: Block) -> str:
    return markdown.replace("|", "\\|") if block.kind == "table" else markdown
