"""What a person sees of a part, worked out without the code under test."""

import html
import re

from markdown_it import MarkdownIt

from adapters.base import REPEAT_MARK
from adapters.discord.render import render as discord
from adapters.slack.render import render as slack
from adapters.telegram.render import render as telegram

RENDERERS = [telegram, discord, slack]
COMMONMARK = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
NO_ENTITIES = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("entity")


def utf16(text):
    return text.encode("utf-16-le")


def covered(part):
    """Each Telegram entity's type and text. Decoding fails if one halves a surrogate pair."""
    data = utf16(part.text)
    return [
        (e["type"], data[2 * e["offset"] : 2 * (e["offset"] + e["length"])].decode("utf-16-le"))
        for e in part.rich.get("entities", [])
    ]


def markdown_of(part):
    return part.rich.get("markdown", part.text)


def seen(render, part):
    if render is telegram:
        return part.text
    page = (NO_ENTITIES if render is discord else COMMONMARK).render(markdown_of(part))
    return html.unescape(re.sub("<[^>]*>", "", page)).replace("\u200b", "").strip()


def links(render, part):
    if render is telegram:
        return [entity["url"] for entity in part.rich.get("entities", []) if "url" in entity]
    return re.findall('<a href="([^"]*)"', html.unescape(COMMONMARK.render(markdown_of(part))))


def check_valid(render, part):
    assert part.text.strip()
    marked = part.text + REPEAT_MARK
    if render is telegram:
        assert len(utf16(marked)) <= 2 * 4096
        _check_entities(part)
        return
    if render is discord:
        assert len(utf16(marked)) <= 2 * 2000
        assert not part.rich
        assert len(re.findall("```", part.text)) % 2 == 0
    else:
        assert len(marked.encode()) < 4000
        assert len(utf16(markdown_of(part) + REPEAT_MARK)) <= 2 * 12_000
        assert not re.search("<[@!](?!--|DOCTYPE|\\[)", part.text + markdown_of(part))
    tokens = COMMONMARK.parse(markdown_of(part) + REPEAT_MARK)
    assert tokens[-2].content == REPEAT_MARK.strip(), "something was left open"
    if render is slack:
        assert sum(token.type in ("heading_open", "hr", "table_open") for token in tokens) < 48


def _check_entities(part):
    entities = part.rich.get("entities", [])
    assert len(covered(part)) <= 100
    assert sum(len(entity.get("url", "")) + 30 for entity in entities) < 9000
    ranges = [(entity["offset"], entity["offset"] + entity["length"]) for entity in entities]
    for index, (start, end) in enumerate(ranges):
        assert 0 <= start < end <= len(utf16(part.text)) // 2
        assert all(later >= end or stop <= end for later, stop in ranges[index + 1 :])
    for mention in re.finditer(r"(?<![\w/])@[a-z]", part.text):
        at = len(utf16(part.text[: mention.start()])) // 2
        assert any(
            start <= at < end and entity["type"] in ("code", "pre", "text_link")
            for entity, (start, end) in zip(entities, ranges, strict=True)
        )
