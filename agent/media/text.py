"""Telling text from binary data, and finding its encoding."""

import codecs
import re

from agent.media.kinds import format_of
from profiles.base.errors import HermesError

SAMPLE_BYTES = 64 * 1024

# UTF-32 comes first, since its little-endian mark starts with UTF-16's.
_MARKED = ("utf-32-le", "utf-32-be", "utf-8", "utf-16-le", "utf-16-be")
_LEGACY = ["cp1251", "cp1253", "cp1255", "cp1256", "koi8_r", "cp932", "gb18030", "big5", "cp949"]
_CONTROLS = re.compile("[\0-\6\x0e-\x19\x1c-\x1e]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def encoding_of(data: bytes) -> str | None:
    """The encoding of a file that starts with `data`, or None if it is not text.

    The codec leaves a byte order mark in the text, so that writing it back keeps it.
    """
    if format_of(data):
        return None
    encoding = _wide_or_marked(data)
    text = data.decode(encoding or "utf-8", "replace")
    if is_binary(text):
        return None
    return encoding or ("utf-8" if _is_mostly_utf8(data) else _legacy(data))


def is_binary(text: str) -> bool:
    """A tenth of compressed data is control characters; text has next to none."""
    return _CONTROLS.subn("", text)[1] > max(2, len(text) // 50)


def not_text(path: str) -> HermesError:
    return HermesError(f"{path} is binary, not text. Convert it to text first, or ask for that.")


def errors_for(encoding: str) -> str:
    """The error handler that lets a damaged file be read, and kept as it is where possible."""
    return "replace" if encoding.startswith(("utf-16", "utf-32")) else "surrogateescape"


def presentable(text: str) -> str:
    """Show stray bytes as Windows-1252, which they most often are."""
    return _STRAY_BYTE.sub(
        lambda stray: bytes([ord(stray[0]) - 0xDC00]).decode("cp1252", "replace"), text
    )


def _wide_or_marked(data: bytes) -> str | None:
    for encoding in _MARKED:
        if data.startswith("\ufeff".encode(encoding)):
            return encoding
    start = data[:1024]
    for encoding, low, high in (("utf-16-le", 0, 1), ("utf-16-be", 1, 0)):
        if start[high::2].count(0) * 3 > len(start) and 0 not in start[low::2]:
            return encoding
    return None


def _is_mostly_utf8(data: bytes) -> bool:
    # A sample may end in the middle of a character.
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    text = decoder.decode(data, final=len(data) != SAMPLE_BYTES)
    strays = _STRAY_BYTE.subn("", text)[1]
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    return strays * 4 <= beyond_ascii


def _legacy(data: bytes) -> str:
    # Western text has an accent here and there; other scripts have whole words of high bytes.
    if not re.search(rb"[\x80-\xff]{4}", data):
        return "cp1252"
    from charset_normalizer import from_bytes

    whole_lines = data[:SAMPLE_BYTES].rpartition(b"\n")[0] if len(data) >= SAMPLE_BYTES else data
    guesses = from_bytes(whole_lines or data, cp_isolation=_LEGACY)
    if (best := guesses.best()) is None:
        return "cp1252"
    # A short text fits several one-byte encodings, of which Cyrillic is by far the commonest.
    close = [guess for guess in guesses if guess.chaos <= best.chaos]
    close = [guess for guess in close if guess.coherence > max(0, best.coherence - 0.15)]
    return "cp1251" if any(guess.encoding == "cp1251" for guess in close) else best.encoding
