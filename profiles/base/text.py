"""Text that is safe to store and send."""


def valid_unicode(text: str) -> str:
    """With `?` for each half of a surrogate pair, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
