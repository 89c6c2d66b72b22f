"""What a step's result must look like, and how values are picked out of it."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jmespath

from agent.learning.text import NUMBER, overlap, render, words

EMPTY = ("", "(no output)", "[No output]", "[The file is empty.]", "Nothing matches.", "[]")
_CUT_OFF = re.compile(r"\[There is more: |\[[\d,]+ characters left out\]")
_PASSING = re.compile(
    r"\b(429|50[0234])\b|timed? ?out|did not answer|rate.limit|too many requests|cannot connect"
    r"|connection (refused|reset)|temporar|try again|unavailable",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"""^\W*(error|fatal|traceback)\b|^\{\s*"errors?"\s*:\s*[\[{"]\s*[^\s\]}"]"""
    r"|\b(bad gateway|service unavailable|internal server error|access denied|404 not found)\b",
    re.IGNORECASE | re.MULTILINE,
)
_ERROR_WITHIN = 200
_SOURCE = re.compile(r"\A\[https?://\S+\]\n")  # how web_extract begins a page

Format = Literal["object", "list", "text"]


class Stop(Exception):
    """The procedure cannot answer. `drift` is false if that says nothing against it."""

    def __init__(self, reason: str, *, drift: bool = True) -> None:
        super().__init__(reason)
        self.drift = drift


@dataclass(frozen=True)
class Expect:
    format: Format = "text"
    complete: bool = True  # must not be cut off
    marks: tuple[str, ...] = ()  # words of every recorded result, of which half must be there
    words: tuple[str, ...] = ()  # words that the reply may depend on, which must all be there
    lines: int | None = None
    digest: str = ""  # of a result that is used for nothing, and so must stay as it was

    def check(self, result: str) -> None:
        if self.digest:
            if digest(result) != self.digest:
                raise Stop("a result that had never changed has changed")
            return
        if is_empty(result):
            raise Stop("a result was empty", drift=False)
        if self.complete and is_cut_off(result):
            raise Stop("a result was cut off", drift=False)
        if looks_like_an_error(result):
            raise failure(result)
        said = words(result)
        unlike = self.marks and overlap(set(self.marks), said) < 0.5
        resized = self.lines not in (None, len(lines_of(result)))
        if unlike or resized or format_of(result) != self.format or not said >= set(self.words):
            raise Stop("a result no longer looks as it did")


@dataclass(frozen=True)
class Pick:
    """A value in a result: by a JMESPath, from the one line that fits a pattern, or the whole.

    A pattern is the line with `{}` for the value, `*` for what varies and `{slot}` for a slot.
    """

    step: int  # counted from 1
    json: str = ""
    line: str = ""
    number: bool = False
    separator: str = ", "  # between the items of a list

    def read(self, result: str, values: Mapping[str, str]) -> str:
        if self.json:
            value = self._joined(project(self.json, result))
        else:
            value = self._from_line(result, values) if self.line else body(result)
        if not value or (self.number and not re.fullmatch(NUMBER, value)):
            raise Stop("a result no longer has a value where it had one")
        return value

    def _joined(self, found: Any) -> str:
        items = found if isinstance(found, list) else [found]
        if not all(isinstance(item, str | int | float) for item in items):
            return ""
        return self.separator.join(
            i.strip() if isinstance(i, str) else json.dumps(i) for i in items
        )

    def _from_line(self, result: str, values: Mapping[str, str]) -> str:
        # Each wildcard ends at the character that follows it, so matching never backtracks.
        pattern = " ".join(render(self.line.replace("{}", "\0"), values.__getitem__).split())
        expression = ""
        for character, following in zip(pattern, [*pattern[1:], ""], strict=True):
            end = re.escape(following)
            if character == "*":
                expression += rf"[^ {end}]++"
            elif character == "\0":
                text = f"[^{end}]++" if end else ".+"
                expression += f"({NUMBER if self.number else text})"
            else:
                expression += re.escape(character)
        fits = re.compile(expression, re.IGNORECASE).fullmatch
        found = list(filter(None, map(fits, lines_of(result))))
        return found[0][1] if len(found) == 1 and found[0].lastindex else ""


def failure(result: str) -> Stop:
    """Network errors, rate limits and refusals are not drift."""
    return Stop("a step failed", drift=not (_PASSING.search(result) or is_refusal(result)))


def is_refusal(result: str) -> bool:
    """By the guard, a person or a hook."""
    return "Do not try another way" in result or "A hook blocked this call" in result


def project(expression: str, result: str) -> Any:
    try:
        return jmespath.search(expression, parsed(result))
    except (ValueError, TypeError, RecursionError):
        return None


def body(result: str) -> str:
    return _SOURCE.sub("", result).strip()


def parsed(result: str) -> Any:
    """The object or list that the result is, or None."""
    if (text := body(result))[:1] in ("{", "["):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def format_of(result: str) -> Format:
    value = parsed(result)
    return "text" if value is None else "list" if isinstance(value, list) else "object"


def lines_of(result: str) -> list[str]:
    return [" ".join(line.split()) for line in body(result).splitlines() if line.strip()]


def is_empty(result: str) -> bool:
    return body(result) in EMPTY


def is_cut_off(result: str) -> bool:
    return bool(_CUT_OFF.search(result))


def looks_like_an_error(result: str) -> bool:
    return bool(_ERROR.search(body(result)[:_ERROR_WITHIN]))


def digest(*pieces: object) -> str:
    return hashlib.sha256(json.dumps(pieces, sort_keys=True).encode()).hexdigest()[:16]
