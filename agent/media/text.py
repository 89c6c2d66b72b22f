"""Stray bytes in damaged text."""

import re

from profiles.base.errors import HermesError

_STRAY_BYTE = re.compile("[\udc80-\udcff]")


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
