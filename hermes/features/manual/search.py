"""The manual's pages, cut into short sections and ranked for a question. It all blocks."""

import contextlib
import functools
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from profiles.base.errors import HermesError
from profiles.store.words import content_terms, terms

SECTIONS_FOUND = 3
SECTION_CHARACTERS = 1400
_ROOT = Path(__file__).parents[3]
_FOLDERS = ("hermes-manual", "docs")  # where the wheel puts it, and where a checkout has it
_FOR_DEVELOPERS = ("architecture", "extending", "performance", "router")
_TITLE_WEIGHT = 6
# A fenced block, or else a paragraph.
_BLOCK = re.compile(r"^(`{3,}).*?^\1$|\S.*?(?=\n\n|\n`{3}|\Z)", re.DOTALL | re.MULTILINE)
_LINK = re.compile(r"\[([^\]]*)\]\((?!https?:)[^)]*\)")


class Section(NamedTuple):
    """The text under a heading, or a piece of it."""

    page: str
    title: str
    text: str


def search(query: str) -> list[str]:
    """The best sections, the best first."""
    sections = _sections()
    if not (wanted := " OR ".join(f'"{term}"' for term in content_terms(query))):
        return []
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(_index())
        best = db.execute(
            "SELECT rowid FROM manual(?) ORDER BY bm25(manual, ?, 1) LIMIT ?",
            (wanted, _TITLE_WEIGHT, SECTIONS_FOUND),
        )
        found = [sections[number] for (number,) in best]
    return [f"## {each.title} (docs/{each.page})\n{each.text}" for each in found]


@functools.cache
def _index() -> bytes:
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE manual USING fts5(title, text, content='')")
        for number, (_, title, text) in enumerate(_sections()):
            row = (number, " ".join(terms(title)), " ".join(terms(text)))
            db.execute("INSERT INTO manual (rowid, title, text) VALUES (?, ?, ?)", row)
        db.commit()
        return db.serialize()


@functools.cache
def _sections() -> list[Section]:
    for folder in _FOLDERS:
        if pages := sorted((_ROOT / folder).glob("*.md")):
            return [s for page in pages if page.stem not in _FOR_DEVELOPERS for s in _cut(page)]
    raise HermesError("This installation has no manual. The owner can install it again.")


def _cut(page: Path) -> Iterator[Section]:
    subject = title = text = ""
    for block in _blocks(_LINK.sub(r"\1", page.read_text(encoding="utf-8"))):
        heading = re.fullmatch("#+ (.*)", block)
        if text and (heading or len(text) + len(block) > SECTION_CHARACTERS):
            yield Section(page.name, title, text.strip())
            text = ""
        if heading:
            title = f"{subject}: {heading[1]}" if subject else heading[1]
            subject = subject or title
        else:
            text += f"{block}\n\n"
    if text:
        yield Section(page.name, title, text.strip())


def _blocks(markdown: str) -> Iterator[str]:
    """A long one is cut between lines, and each piece of a table gets its header."""
    for found in _BLOCK.finditer(markdown):
        lines = found[0].splitlines()
        header = lines[:2] if found[0].startswith("|") else []
        piece = list(header)
        for line in lines[len(header) :]:
            if len(piece) > len(header) and len("\n".join([*piece, line])) > SECTION_CHARACTERS:
                yield "\n".join(piece)
                piece = list(header)
            piece.append(line)
        yield "\n".join(piece)
