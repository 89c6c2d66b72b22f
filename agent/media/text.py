"""Text files, told apart from the other files that people send."""

from agent.media.kinds import format_of
from profiles.base.errors import HermesError
from profiles.base.text import encoding_of


def text_encoding(data: bytes) -> str | None:
    """None for binary data, and for a format such as PDF even if its bytes read as text."""
    return None if format_of(data) else encoding_of(data)


def not_text(path: str) -> HermesError:
    return HermesError(f"{path} is binary, not text. Convert it to text first, or ask for that.")
