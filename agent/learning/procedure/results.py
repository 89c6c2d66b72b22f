"""The results of steps, and how a later step picks a value out of one."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jmespath

from agent.learning.procedure.templates import NUMBER, render

_SOURCE = re.compile(r"\A\[https?://\S+\]\n")  # how web_extract begins a page


class ProcedureStopped(Exception):
    """A reason why a procedure cannot continue. Its text follows the word "because"."""


@dataclass(frozen=True)
class Pick:
    """A value in a result: by a JMESPath, from the first line that fits a pattern, or the whole.

    A pattern is the line with `{}` for the value, `*` for what varies and `{slot}` for a slot.
    """

    step: int  # counted from 1
    json: str = ""
    line: str = ""
    number: bool = False

    def read(self, result: str, values: Mapping[str, str]) -> str:
        if self.json:
            found = jmespath.search(self.json, parsed(result))
            value = str(found).strip() if isinstance(found, str | int | float) else ""
        else:
            value = self._from_line(result, values) if self.line else body(result)
        if not value:
            raise ProcedureStopped("a result no longer has a value where it had one")
        return value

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
        fits = filter(None, map(re.compile(expression, re.IGNORECASE).fullmatch, lines_of(result)))
        return next((found[1] for found in fits), "")


def is_refusal(result: str) -> bool:
    """Whether the guard, a person or a hook refused the call."""
    return "Do not try another way" in result or "A hook blocked this call" in result


def body(result: str) -> str:
    return _SOURCE.sub("", result).strip()


def parsed(result: str) -> Any:
    """The object or list that the result is, or None."""
    if (text := body(result))[:1] in ("{", "["):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def lines_of(result: str) -> list[str]:
    return [" ".join(line.split()) for line in body(result).splitlines() if line.strip()]


def digest(*pieces: object) -> str:
    return hashlib.sha256(json.dumps(pieces, sort_keys=True).encode()).hexdigest()[:16]
