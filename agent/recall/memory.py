"""One profile's MEMORY.md and USER.md, which a person may be editing at any time."""

import asyncio
import codecs
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass

from agent.recall.locking import locked
from agent.recall.memory_file import UNTRUSTED, Entry, edited, parse
from profiles.errors import HermesError
from profiles.files import decode, read_text, write_text
from profiles.profile import Profile

FILES = {"user": "USER.md", "memory": "MEMORY.md"}
RECENT = ".recent"  # the handles of the entries last saved, newest first
RECENT_KEPT = 50
_FILLER = frozenset(("the", "an", "user", "user's", "also", "really"))


@dataclass(frozen=True, slots=True)
class Change:
    """Names entries by their text, so that it still applies after other lines have moved."""

    target: str
    topic: str = ""
    old: str = ""  # Markdown; empty for an addition
    new: str = ""  # empty for a removal

    def inverse(self) -> "Change":
        return Change(self.target, self.topic, self.new, self.old)

    def entry(self, markdown: str) -> Entry:
        return Entry(self.target, self.topic, markdown)


class Memory:
    def __init__(self, profile: Profile) -> None:
        self._folder = profile.root / "memories"

    async def entries(self) -> list[Entry]:
        if not os.path.lexists(self._folder):  # noqa: ASYNC240 - far cheaper than a thread
            return []
        return await asyncio.to_thread(
            lambda: [entry for target in FILES for entry in parse(target, self._read(target))]
        )

    async def recent(self) -> list[str]:
        """A file's order does not show what is new, since an entry goes under its heading."""
        return await asyncio.to_thread(self._recent)

    async def apply(self, changes: Sequence[Change]) -> bool:
        """False if an entry to be changed is no longer there. Applying twice changes no more."""
        return await asyncio.to_thread(self._apply, changes)

    def _apply(self, changes: Sequence[Change]) -> bool:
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
        """With its own line endings and BOM, which a write keeps."""
        name = f"memories/{FILES[target]}"
        try:
            data = (self._folder / FILES[target]).read_bytes()
            text = decode(data)
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError:
            text = "\0"
        except OSError as error:
            raise HermesError(f"Cannot read {name}: {error.strerror}. Check the file.") from error
        if "\0" in text:
            raise HermesError(f"{name} is not text. Save it as UTF-8.")
        return "\ufeff" * data.startswith(codecs.BOM_UTF8) + text


def handle(entry: Entry) -> str:
    """A short name that depends on what the entry says, and not on where it is."""
    return hashlib.sha256(f"{entry.target}\n{entry.line}".encode()).hexdigest()[:8]


def removal(entry: Entry) -> Change:
    return Change(entry.target, entry.topic, entry.markdown)


def trusting(entry: Entry) -> Change:
    return Change(entry.target, entry.topic, entry.markdown, entry.markdown.replace(UNTRUSTED, ""))


def replacement(entry: Entry, fact: str) -> Change:
    fact = " ".join(fact.split()).removeprefix("- ")
    fact = fact.removeprefix(f"{entry.topic}: ") if entry.topic else fact
    return Change(entry.target, entry.topic, entry.markdown, f"- {fact}")


def addition(entries: Sequence[Entry], target: str, fact: str) -> Change | None:
    """None if an entry says it already. A fact that continues an entry takes its place."""
    gist = _gist(fact)
    known = [(_gist(entry.line), entry) for entry in entries]
    if any(other == gist or other.startswith(f"{gist} and ") for other, _ in known):
        return None
    shorter = (entry for other, entry in known if gist.startswith(f"{other} and "))
    return replacement(next(shorter, Entry(target, "", "")), fact)


def _gist(fact: str) -> str:
    """Only case, punctuation and filler go: any other word may be a name, number or negation."""
    words = (word.rstrip(".,;:!。、！").strip('"') for word in fact.replace("’", "'").split())
    kept = (w for w in words if w not in ("", "-", "a") and w.lower() not in _FILLER)
    return " ".join(w if any(map(str.isdigit, w)) else w.casefold() for w in kept)
