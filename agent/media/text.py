"""Damaged text: stray bytes, and binary data further into a file."""

import re

from profiles.base.errors import HermesError

_CONTROLS = re.compile("[\0-\6\x0e-\x19\x1c-\x1e]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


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
