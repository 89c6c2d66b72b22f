"""The text of one bounded range of a text file or a PDF."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TextIO

from agent.media.kinds import format_of
from agent.media.pdf import page_texts
from agent.media.text import not_text, text_encoding
from agent.subprocess_pool import SubprocessPool
from profiles.base.errors import HermesError
from profiles.base.text import SAMPLE_BYTES, errors_for, is_binary, presentable
from profiles.base.threads import in_thread
from profiles.workspace import Workspace

MAX_CHARACTERS = 20_000
_MAX_PDF_BYTES = 50 * 2**20
_MAX_SKIPPED_BYTES = 256 * 2**20
_PDF_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Window:
    """Lines of text, or pages of a PDF, counted from 1."""

    offset: int
    limit: int | None
    column: int  # where to start in the first one, which may be too long for one answer


async def read(
    workspace: Workspace, path: str, window: Window, subprocesses: SubprocessPool, person: str
) -> str:
    if (text := await in_thread(person, _read_text, workspace, path, window)) is not None:
        return text
    data = await in_thread(person, workspace.read_bytes, path, _MAX_PDF_BYTES)
    work = partial(page_texts, data, window.offset, window.column + MAX_CHARACTERS)
    pages, finished = await subprocesses.run(person, work, _PDF_SECONDS)
    if not finished:
        pages.append("[This page takes too long to read. Try a later offset.]")
    if not pages:
        raise HermesError(f"{path} ends before page {window.offset}. Use a smaller offset.")
    return _fill([pages[0][window.column - 1 :], *pages[1:]], window)


def _read_text(workspace: Workspace, path: str, window: Window) -> str | None:
    """None for a PDF."""
    with workspace.open(path) as file:
        start = file.read(SAMPLE_BYTES)
        if (found := format_of(start)) and found.kind == "pdf":
            return None
        if (encoding := text_encoding(start)) is None:
            raise not_text(path)
        mark = "\ufeff".encode(encoding, "ignore")
        file.seek(len(mark) if start.startswith(mark) else 0)
        stream = io.TextIOWrapper(file, encoding, errors_for(encoding))
        text = _fill(_lines(stream, window), window)
    if is_binary(text):
        raise not_text(path)
    if not text and (window.offset, window.column) != (1, 1):
        raise HermesError(f"{path} ends before that. Use a smaller offset.")
    if not encoding.startswith("utf") and encoding != "cp1252":
        text += f"\n[The file is not UTF-8. Its encoding was guessed: {encoding}.]"
    return presentable(text) or "[The file is empty.]"


def _lines(stream: TextIO, window: Window) -> Iterator[str]:
    """The lines from the window's start on, holding no more than a block in memory."""
    lines, characters, rest = window.offset - 1, window.column - 1, ""
    while lines or characters:
        if stream.buffer.tell() > _MAX_SKIPPED_BYTES:
            raise HermesError("That is too far into the file. Use the terminal, or split it up.")
        if not (rest := rest or stream.read(SAMPLE_BYTES)):
            return
        if lines:
            *skipped, rest = rest.split("\n", min(lines, len(rest)))
            if lines := lines - len(skipped):
                rest = ""
        else:
            rest, characters = rest[characters:], max(0, characters - len(rest))
    yield from io.StringIO(rest + stream.read(MAX_CHARACTERS + 1))


def _fill(pieces: Iterable[str], window: Window) -> str:
    """Join whole pieces while they fit, and say how to get the rest."""
    text = ""
    for count, piece in enumerate(pieces):
        if not count and len(piece) > MAX_CHARACTERS:
            onward = f"offset={window.offset}, column={window.column + MAX_CHARACTERS}"
            return f"{piece[:MAX_CHARACTERS]}\n[There is more: continue with {onward}.]"
        if count == window.limit or len(text) + len(piece) > MAX_CHARACTERS:
            return f"{text}[There is more: continue with offset={window.offset + count}.]"
        text += piece
    return text
