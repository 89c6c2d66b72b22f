"""The `.env` file: its entries with their lines, and changing one of them."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from dotenv.parser import Binding, parse_stream

from profiles.secrets.sources import FoundValue

SECRET_ENDINGS = ("_API_KEY", "_TOKEN", "_SECRET", "_PASSWORD")


class EnvFile:
    """A parsed `.env` file: its entries, and the problems found in it."""

    def __init__(self, path: Path, text: str) -> None:
        self.entries: dict[str, FoundValue] = {}
        self.literal: set[str] = set()  # in single quotes, where `${...}` is only text
        self.problems: list[str] = []
        for line, binding in _bindings(text):
            place = f"{path}, line {line}"
            name, value = binding.key, binding.value
            if binding.error or (name and value is None):
                self.problems.append(f"{place}: write NAME=value, and close every quote")
            elif name and value and value.strip():
                if first := self.entries.get(name):
                    self.problems.append(f"{place}: this name is already set at {first.place}")
                written = binding.original.string.partition("=")[2].lstrip()
                if written.startswith(("“", "‘", "”", "„")):
                    self.problems.append(f'{place}: use straight quotes (") round the value')
                if written.startswith("'"):
                    self.literal.add(name)
                self.entries[name] = FoundValue(value.strip(), place)

    def get(self, name: str) -> FoundValue | None:
        return self.entries.get(name)

    def secrets(self) -> Iterator[str]:
        """The values that are written out under a secret's name."""
        for name, found in self.entries.items():
            refers = "${" in found.value and name not in self.literal
            if name.endswith(SECRET_ENDINGS) and not refers:
                yield found.value


def with_variable(text: str, name: str, value: str) -> str:
    """The file's text with `name` set to `value`, and every other line as it was."""
    if not re.fullmatch(r"[\w@%+=:,./*~-]*", value):
        value = '"' + re.sub(r'["\\]', r"\\\g<0>", value).replace("\n", "\\n") + '"'
    entry = re.compile(
        r"""([^=]*=[ \t]*?)(?:[ \t]*(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|[^\n]*?)"""
        r"([ \t]+#[^\n]*|[ \t]*)(\n?)",
        re.DOTALL,
    )
    pieces, done = [], False
    for _, binding in _bindings(text):
        piece = binding.original.string
        if binding.key == name and (old := entry.fullmatch(piece)):
            piece = "" if done else old[1] + value + old[2] + old[3]
            done = True
        pieces.append(piece)
    if done:
        return "".join(pieces)
    return text + ("\n" if text and not text.endswith("\n") else "") + f"{name}={value}\n"


def without_variable(text: str, name: str, *, as_comment: bool) -> str:
    """The file's text with the entry of `name` taken out, or else made a comment."""
    pieces = []
    for _, binding in _bindings(text):
        piece = binding.original.string
        if binding.key == name:
            piece = re.sub(r"(?m)^(?=.)", "# ", piece) if as_comment else ""
        pieces.append(piece)
    return "".join(pieces)


def _bindings(text: str) -> Iterator[tuple[int, Binding]]:
    for binding in parse_stream(io.StringIO(text)):
        # The parser counts the blank lines above an entry as part of it.
        written, line = binding.original
        yield line + written[: len(written) - len(written.lstrip())].count("\n"), binding
