"""Text from bytes, and text that is safe to store and send."""

import codecs
import re

SAMPLE_BYTES = 64 * 1024

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# Among all that chardet knows, a short text often fits a rare one best.
_LEGACY = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "koi8-r")
_LEGACY_CJK = ("cp932", "gb18030", "big5", "cp949")
_CONTROLS = re.compile("[\0-\6\x0e-\x19\x1c-\x1e]")


class NotText(ValueError):
    """Bytes that are binary data, or that break their own encoding."""


def encoding_of(data: bytes, declared: str | None = None) -> str | None:
    """The encoding of a file that starts with `data`, or None if it is not text.

    `declared` is a hint: the only encoding to consider besides Unicode's. The codec leaves a byte
    order mark in the text, so that writing it back keeps it.
    """
    # The usual case needs no guess. chardet would load 28 MB of models to confirm it. It also takes
    # a log with colour codes for binary data, and UTF-8 with one stray byte for another encoding.
    if declared in (None, "utf-8") and _is_utf8_text(data[:SAMPLE_BYTES]):
        return "utf-8"
    import chardet
    from chardet.registry import lookup_encoding

    declared = declared and lookup_encoding(declared)
    found = chardet.detect(
        data,
        max_bytes=SAMPLE_BYTES,
        compat_names=False,
        include_encodings=(*_UNICODE, *([declared] if declared else _LEGACY + _LEGACY_CJK)),
        no_match_encoding=declared or "cp1252",
    )["encoding"]
    match found:
        case "ascii" | "utf-8-sig":
            return "utf-8"
        case "utf-16" | "utf-32":
            return f"{found}-le" if data.startswith(codecs.BOM_LE) else f"{found}-be"
    return found


def is_binary(text: str) -> bool:
    """A tenth of compressed data is control characters; text has next to none."""
    return _CONTROLS.subn("", text)[1] > max(2, len(text) // 50)


def _is_utf8_text(sample: bytes) -> bool:
    text = sample.decode(errors="replace")
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return not is_binary(text) and text.count("\ufffd") * 4 <= beyond_ascii


def decode(data: bytes, declared: str | None = None, errors: str = "strict") -> str:
    """The text, without a byte order mark. Raises NotText."""
    if (encoding := encoding_of(data, declared)) is None:
        raise NotText
    try:
        return data.decode(encoding, errors).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise NotText from error


def valid_unicode(text: str) -> str:
    """With `?` for each half of a surrogate pair, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def verbatim(line: str) -> str:
    """As a Markdown code span, in which nothing can hide behind a link or a comment."""
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"
