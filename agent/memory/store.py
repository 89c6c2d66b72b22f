"""One profile's MEMORY.md and USER.md, which a person may be editing at any time."""

import asyncio
import codecs
import functools
import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from agent.context.tokens import tokens
from profiles.base.errors import HermesError
from profiles.base.files import locked, read_text, write_text
from profiles.base.text import NotText, decode
from profiles.profile import Profile
from profiles.store.words import terms

_BULLET = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])(?:\s+|$)")
_HEADING = re.compile(r"(#{1,6})\s+(.*?)(?:\s+#+)?\s*")
_BREAK = re.compile(r"\s*(?:§|[-*_=]{3,}|[-*+•]|<!--.*-->)?\s*")
_NO_TOPIC = "Other"
# In the file itself, so that it goes along in a merge, an export and a backup.
UNTRUSTED = " <!-- untrusted -->"
FILES = {"user": "USER.md", "memory": "MEMORY.md"}
RECENT = ".recent"  # the handles of the entries last saved, newest first
RECENT_KEPT = 50
_FILLER = frozenset(("the", "an", "user", "user's", "also", "really"))


@dataclass(frozen=True)
class MemoryEntry:
    """One fact in a memory file: a bullet or a paragraph."""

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
def parse(target: str, text: str) -> tuple[MemoryEntry, ...]:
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
    return tuple(
        MemoryEntry(target, topic, "\n".join(block), start) for topic, block, start in blocks
    )


def edited(text: str, old: MemoryEntry | None, new: MemoryEntry | None) -> str:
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
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    return bom + before + "".join([line + newline for line in added] + lines[end:])


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text.removeprefix("\ufeff"))


def _continues(first: str, line: str) -> bool:
    if _BULLET.match(first):
        return len(line) - len(line.lstrip()) > len(first) - len(first.lstrip())
    return not _BULLET.match(line) or first.rstrip().endswith(":")


@dataclass(frozen=True, slots=True)
class MemoryChange:
    """An edit of one entry, which is named by its text since its lines may have moved."""

    target: str
    topic: str = ""
    old: str = ""  # Markdown; empty for an addition
    new: str = ""  # empty for a removal

    def inverse(self) -> "MemoryChange":
        return MemoryChange(self.target, self.topic, self.new, self.old)

    def entry(self, markdown: str) -> MemoryEntry:
        return MemoryEntry(self.target, self.topic, markdown)


class Memory:
    """One profile's memory files."""

    def __init__(self, profile: Profile) -> None:
        self._folder = profile.root / "memories"

    async def entries(self) -> list[MemoryEntry]:
        if not os.path.lexists(self._folder):  # noqa: ASYNC240 - far cheaper than a thread
            return []
        return await asyncio.to_thread(
            lambda: [entry for target in FILES for entry in parse(target, self._read(target))]
        )

    async def recent(self) -> list[str]:
        """The handles of the entries last saved. The files are ordered by heading, not by age."""
        return await asyncio.to_thread(self._recent)

    async def apply(self, changes: Sequence[MemoryChange]) -> bool:
        """False if an entry to be changed is no longer there. Applying twice changes no more."""
        return await asyncio.to_thread(self._apply, changes)

    def _apply(self, changes: Sequence[MemoryChange]) -> bool:
        complete = True
        with locked(self._folder, "memory"):
            read = {change.target: self._read(change.target) for change in changes}
            texts = dict(read)
            for change in changes:
                text, entries = texts[change.target], parse(change.target, texts[change.target])
                present = {e.markdown: e for e in entries if e.topic == change.topic}
                old = present.get(change.old)
                if change.old and not old:
                    complete = False
                elif change.old != change.new:
                    is_new = change.new and change.new not in present
                    new = change.entry(change.new) if is_new else None
                    texts[change.target] = edited(text, old, new) if old or new else text
            for target, text in texts.items():
                if text != read[target]:
                    write_text(self._folder / FILES[target], text)
            if saved := [handle(c.entry(c.new)) for c in reversed(changes) if c.new]:
                latest = list(dict.fromkeys(saved + self._recent()))[:RECENT_KEPT]
                write_text(self._folder / RECENT, "\n".join(latest))
        return complete

    def _recent(self) -> list[str]:
        return (read_text(self._folder / RECENT) or "").split()

    def _read(self, target: str) -> str:
        """The file's text, with its own line endings and BOM, which a write keeps."""
        name = f"memories/{FILES[target]}"
        try:
            data = (self._folder / FILES[target]).read_bytes()
            text = decode(data)
        except FileNotFoundError:
            return ""
        except NotText:
            text = "\0"
        except OSError as error:
            raise HermesError(f"Cannot read {name}: {error.strerror}. Check the file.") from error
        if "\0" in text:
            raise HermesError(f"{name} is not text. Save it as UTF-8.")
        return "\ufeff" + text if data.startswith(codecs.BOM_UTF8) else text


def handle(entry: MemoryEntry) -> str:
    """A short name that depends on what the entry says, and not on where it is."""
    return hashlib.sha256(f"{entry.target}\n{entry.line}".encode()).hexdigest()[:8]


def removal(entry: MemoryEntry) -> MemoryChange:
    return MemoryChange(entry.target, entry.topic, entry.markdown)


def without_untrusted_mark(entry: MemoryEntry) -> MemoryChange:
    return MemoryChange(
        entry.target, entry.topic, entry.markdown, entry.markdown.replace(UNTRUSTED, "")
    )


def replacement(entry: MemoryEntry, fact: str) -> MemoryChange:
    fact = " ".join(fact.split()).removeprefix("- ")
    fact = fact.removeprefix(f"{entry.topic}: ") if entry.topic else fact
    return MemoryChange(entry.target, entry.topic, entry.markdown, f"- {fact}")


def addition(entries: Sequence[MemoryEntry], target: str, fact: str) -> MemoryChange | None:
    """None if an entry says it already. A fact that continues an entry takes its place."""
    gist = _gist(fact)
    known = [(_gist(entry.line), entry) for entry in entries]
    if any(other == gist or other.startswith(f"{gist} and ") for other, _ in known):
        return None
    shorter = (entry for other, entry in known if gist.startswith(f"{other} and "))
    return replacement(next(shorter, MemoryEntry(target, "", "")), fact)


def _gist(fact: str) -> str:
    """Only case, punctuation and filler go: any other word may be a name, number or negation."""
    words = (word.rstrip(".,;:!。、！").strip('"') for word in fact.replace("’", "'").split())
    kept = (w for w in words if w not in ("", "-", "a") and w.lower() not in _FILLER)
    return " ".join(w if any(map(str.isdigit, w)) else w.casefold() for w in kept)
