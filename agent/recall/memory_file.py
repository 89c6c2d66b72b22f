"""A memory file's entries, and changing one while every other line stays as it was."""

import functools
import re
from dataclasses import dataclass

from agent.context.tokens import tokens
from profiles.store.words import terms

_BULLET = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])(?:\s+|$)")
_HEADING = re.compile(r"(#{1,6})\s+(.*?)(?:\s+#+)?\s*")
_BREAK = re.compile(r"\s*(?:§|[-*_=]{3,}|[-*+•]|<!--.*-->)?\s*")
_NO_TOPIC = "Other"
# In the file itself, so that it goes along in a merge, an export and a backup.
UNTRUSTED = " <!-- untrusted -->"


@dataclass(frozen=True)
class Entry:
    target: str
    topic: str  # the heading above it
    markdown: str
    start: int = 0  # its first line

    @property
    def end(self) -> int:
        return self.start + self.markdown.count("\n") + 1

    @property
    def untrusted(self) -> bool:
        """Whether someone else's text may have chosen its words."""
        return UNTRUSTED in self.markdown

    @functools.cached_property
    def line(self) -> str:
        """What it says, with its heading: "peanuts" means little without "Allergies"."""
        bullet = _BULLET.match(self.markdown)
        text = " ".join(
            self.markdown[bullet.end() if bullet else 0 :].replace(UNTRUSTED, "").split()
        )
        return f"{self.topic}: {text}" if self.topic else text

    @functools.cached_property
    def tokens(self) -> int:
        """As a line of the prompt."""
        return tokens(f"- {self.line}\n")

    @functools.cached_property
    def terms(self) -> frozenset[str]:
        return frozenset(terms(self.line))


@functools.lru_cache(maxsize=32)
def parse(target: str, text: str) -> tuple[Entry, ...]:
    """An entry is a bullet with what is indented under it, or a paragraph."""
    blocks: list[tuple[str, list[str], int]] = []
    topic, block = "", list[str]()
    for number, line in enumerate(line.rstrip("\r\n") for line in _lines(text)):
        if heading := _HEADING.fullmatch(line):
            is_title = heading[1] == "#" and not blocks and not topic
            topic, block = "" if is_title or heading[2] == _NO_TOPIC else heading[2], []
        elif _BREAK.fullmatch(line):
            block = []
        elif block and _continues(block[0], line):
            block.append(line)
        else:
            block = [line]
            blocks.append((topic, block, number))
    return tuple(Entry(target, topic, "\n".join(block), start) for topic, block, start in blocks)


def edited(text: str, old: Entry | None, new: Entry | None) -> str:
    """Put `new` in the place of `old`, which is of this text, or else last under its heading."""
    lines, newline = _lines(text), "\r\n" if "\r\n" in text else "\n"
    added = new.markdown.split("\n") if new else []
    start = end = len(lines)
    if old:
        start, end = old.start, old.end
    elif new:
        entries = parse(new.target, text)
        if siblings := [entry for entry in entries if entry.topic == new.topic]:
            start = end = siblings[-1].end
            if not (_BULLET.match(siblings[-1].markdown) and _BULLET.match(new.markdown)):
                added.insert(0, "")
        else:
            if parse(new.target, f"{text}\n\n.")[-1].topic != new.topic:
                added[:0] = [f"## {new.topic or _NO_TOPIC}", ""]
            if lines and lines[-1].strip():
                added.insert(0, "")
    before = "".join(lines[:start])
    if before and not before.endswith(("\n", "\r")):
        before += newline
    mark = "\ufeff" * text.startswith("\ufeff")
    return mark + before + "".join([line + newline for line in added] + lines[end:])


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text.removeprefix("\ufeff"))


def _continues(first: str, line: str) -> bool:
    if _BULLET.match(first):
        return len(line) - len(line.lstrip()) > len(first) - len(first.lstrip())
    return not _BULLET.match(line) or first.rstrip().endswith(":")
