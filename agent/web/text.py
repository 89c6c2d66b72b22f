"""From the bytes of a page to its text. Run `article` apart: a crafted page can take any time."""

import codecs
import contextlib
import re
from collections.abc import Iterator

from agent.media.text import SAMPLE_BYTES, encoding_of, is_binary

_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_DECLARATION = re.compile(rb"<(?:meta|\?xml)[^>]{0,200}?(?:charset|encoding)=[\"']?([\w-]+)", re.I)
_HTML_START = re.compile(r"\s*<(!doctype html|html|head|body)\b", re.I)
# Browsers read these labels as their supersets, and pages rely on it.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932"}
# Codecs that a server can name, but that say nothing about a page.
_IGNORED = ("ascii", "idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")


def decode(data: bytes, charset: str | None) -> str | None:
    """By the byte order mark, the header, the page's own word, or a guess. None if not text."""
    declared = _DECLARATION.search(data[:4096])
    labels = () if data.startswith(_MARKS) else (charset, declared and declared[1].decode())
    for label in filter(None, labels):
        with contextlib.suppress(LookupError, ValueError):
            if (name := codecs.lookup(label).name) not in _IGNORED:
                text = data.decode(_SUPERSETS.get(name, name), "replace")
                return None if is_binary(text[:SAMPLE_BYTES]) else text
    encoding = encoding_of(data[:SAMPLE_BYTES])
    return data.decode(encoding, "replace").removeprefix("\ufeff") if encoding else None


def is_html(media_type: str, text: str) -> bool:
    if media_type == "application/octet-stream":  # also what no header at all comes as
        return bool(_HTML_START.match(text[:1024]))
    return media_type in ("text/html", "application/xhtml+xml")


def article(html: str, url: str, characters: int) -> Iterator[str]:
    """The title and the main text as Markdown, up to one more than `characters`."""
    import trafilatura

    tree = trafilatura.load_html(html)
    if tree is None:  # a fragment
        tree = trafilatura.load_html(f"<html><body><div>{html}</div></body></html>")
    if tree is None:
        return
    title = " ".join((tree.findtext(".//title") or "").split())
    text = trafilatura.extract(tree, url=url, output_format="markdown", include_links=True)
    text = text or trafilatura.html2txt(tree)
    yield (f"Title: {title}\n\n{text}" if title and text else text)[: characters + 1]
