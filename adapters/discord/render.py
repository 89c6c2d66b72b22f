"""Markdown as Discord reads it: no tables or rules, three sizes of heading, one level of quote."""

import re
from collections.abc import Sequence
from dataclasses import replace

from adapters.base import REPEAT_MARK, Part
from adapters.markup.blocks import Block, bold, spell_out_links, units
from adapters.markup.parse import parse
from adapters.markup.split import split
from adapters.markup.writer import ZERO_WIDTH_SPACE, Writer, code_span

_LIMIT = 2000 - units(REPEAT_MARK)
# In a link's label Discord shows escapes as they are, and refuses addresses and emoji.
_UNFIT_LABEL = re.compile(
    r"[\\*`~\[\]\n]|\|\||(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|://|[\u2600-\u2bff\U0001f000-\U0001faff]"
)


def render(markdown: str) -> list[Part]:
    return split([_supported(block) for block in parse(markdown)], _draw, _LIMIT)


def _supported(block: Block) -> Block:
    block = replace(block, spans=spell_out_links(block.spans, keep=_can_be_masked))
    if block.kind == "heading" and block.level > 3:
        return replace(block, kind="text", spans=bold(block.spans))
    return replace(block, kind="text") if block.kind == "rule" else block


def _can_be_masked(label: str, url: str) -> bool:
    return url.lower().startswith("http") and (label == url or not _UNFIT_LABEL.search(label))


def _draw(blocks: Sequence[Block]) -> Part | None:
    text = _DiscordWriter().write(blocks)
    return Part(text) if units(text) <= _LIMIT else None


class _DiscordWriter(Writer):
    """A writer of Discord's dialect of Markdown."""

    def escape(self, text: str, block: Block) -> str:
        return text.replace("||", "\\|\\|")  # a spoiler

    def inline_code(self, code: str, block: Block) -> str:
        return code_span(re.sub("`(?=`)", "`" + ZERO_WIDTH_SPACE, code))

    def fenced(self, code: str, language: str) -> str:
        # Any three backticks end the block, and there is no longer fence or escape.
        code = re.sub("``(?=`)", "``" + ZERO_WIDTH_SPACE, code)
        return f"```{language.replace('#', 'sharp')}\n{code}\n```"

    def quote_signs(self, depth: int) -> str:
        return "> " + "│ " * (depth - 1) if depth else ""
