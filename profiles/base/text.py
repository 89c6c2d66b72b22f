"""Text that is safe to store and send."""

import re


def valid_unicode(text: str) -> str:
    """With `?` for each half of a surrogate pair, which JSON can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def verbatim(line: str) -> str:
    """As a Markdown code span, in which nothing can hide behind a link or a comment."""
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"
