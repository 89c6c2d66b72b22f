"""The file tools: read_file, write_file, patch and search_files."""

import asyncio
import re
import threading
from functools import partial
from typing import Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agent.apart import run_apart
from agent.media.text import encoding_of, errors_for
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.tools.reading import Window, not_text, read
from agent.tools.search import search
from profiles.errors import HermesError
from profiles.workspace import INSTRUCTIONS, RECEIVED, Workspace

SEARCH_SECONDS = 10.0
_MAX_PATCHED_BYTES = 10 * 2**20
_NEWLINE = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"


class ReadFile(Arguments):
    path: str
    offset: int | None = Field(None, description="First line (PDF: page), from 1")
    limit: int | None = Field(None, description="Lines (PDF: pages)")
    column: int | None = None


class WriteFile(Arguments):
    path: str
    content: str


class Patch(Arguments):
    path: str
    old_string: str
    new_string: str
    replace_all: bool = False
    mode: SkipJsonSchema[Literal["replace"]] = "replace"  # published skills pass it


class SearchFiles(Arguments):
    pattern: str
    path: str = ""
    target: Literal["content", "files"] = "content"
    file_glob: str | None = None


def file_tools(max_workspace_bytes: int) -> list[Tool[Any]]:
    patching = threading.Lock()  # two patches of one file must not undo each other

    async def write_file(arguments: WriteFile, context: ToolContext) -> str:
        workspace = Workspace(context.profile, max_workspace_bytes)
        data = arguments.content.encode(errors="replace")
        await asyncio.to_thread(workspace.write_bytes, arguments.path, data)
        return f"Wrote {len(data):,} bytes to {arguments.path}."

    async def patch(arguments: Patch, context: ToolContext) -> str:
        def run() -> str:
            with patching:
                return _patch(Workspace(context.profile, max_workspace_bytes), arguments)

        return await asyncio.to_thread(run)

    return [
        Tool(
            name="read_file",
            description="Read a text or PDF file. Relative paths start in your workspace.",
            arguments=ReadFile,
            handler=_read_file,
            action=Action(Effect.READ),
        ),
        Tool(
            name="write_file",
            description="Create or overwrite a file, and its folders.",
            arguments=WriteFile,
            handler=write_file,
            action=_writing,
        ),
        Tool(
            name="patch",
            description="Replace exact text in a file. It must occur once, unless replace_all.",
            arguments=Patch,
            handler=patch,
            action=_writing,
        ),
        Tool(
            name="search_files",
            description="Find lines by regex, or with target=files, names by glob (* lists all).",
            arguments=SearchFiles,
            handler=_search_files,
            action=Action(Effect.READ),
        ),
    ]


def _writing(arguments: WriteFile | Patch, context: ToolContext) -> Action:
    lasting = Workspace(context.profile).is_within(arguments.path, INSTRUCTIONS)
    return Action(Effect.WRITE, "write", lasting=lasting)


async def _read_file(arguments: ReadFile, context: ToolContext) -> Output:
    offset, limit, column = arguments.offset or 1, arguments.limit or None, arguments.column or 1
    if min(offset, limit or 1, column) < 1:
        raise HermesError("offset, limit and column count from 1, and cannot be negative.")
    workspace = Workspace(context.profile)
    untrusted = await asyncio.to_thread(workspace.is_within, arguments.path, RECEIVED)
    text = await read(workspace, arguments.path, Window(offset, limit, column))
    return Output(text, untrusted=untrusted)


async def _search_files(arguments: SearchFiles, context: ToolContext) -> Output:
    names, glob = arguments.target == "files", arguments.file_glob or ""
    work = partial(search, context.profile, arguments.pattern, arguments.path, names, glob)
    found, finished = await run_apart(work, SEARCH_SECONDS)
    lines = [line for line, _ in found]
    if not finished:
        lines.append("[The search was cut short. Simplify the pattern, or narrow the path.]")
    return Output(
        "\n".join(lines) or "Nothing matches.",
        failed=not (finished or found),
        untrusted=any(received for _, received in found),
    )


def _patch(workspace: Workspace, patch: Patch) -> str:
    if not patch.old_string:
        raise HermesError("old_string is empty. Give the text to replace, or use write_file.")
    data = workspace.read_bytes(patch.path, _MAX_PATCHED_BYTES)
    if (encoding := encoding_of(data)) is None:
        raise not_text(patch.path)
    errors = errors_for(encoding)
    text = data.decode(encoding, errors)
    if text.encode(encoding, errors) != data:
        raise HermesError(f"A patch would damage other parts of {patch.path}. Use write_file.")
    text, count = _replace(text, patch)
    try:
        data = text.encode(encoding, errors)
    except UnicodeEncodeError as error:
        raise HermesError(
            f"{patch.path} is in {encoding}, which cannot hold {text[error.start]!r}. "
            "Leave that out, or save the whole file as UTF-8 with write_file."
        ) from None
    workspace.write_bytes(patch.path, data)
    return f"Replaced {count} {'match' if count == 1 else 'matches'} in {patch.path}."


def _replace(text: str, patch: Patch) -> tuple[str, int]:
    """Any line ending matches any other, and new lines end as the one that they replace does."""
    old = re.compile(_NEWLINE.join(map(re.escape, re.split(_NEWLINE, patch.old_string))))
    count = old.subn("", text)[1]
    if not count:
        raise HermesError(
            f"old_string is not in {patch.path}. Read the file, and copy the text exactly."
        )
    if count > 1 and not patch.replace_all:
        raise HermesError(
            f"old_string is in {patch.path} {count} times. "
            "Add the text around the one you mean, or set replace_all."
        )
    if count * (len(patch.new_string) - len(patch.old_string)) > _MAX_PATCHED_BYTES:
        raise HermesError(f"That would make {patch.path} too large. Replace less.")
    new_lines = re.split(_NEWLINE, patch.new_string)
    newline = re.compile(_NEWLINE)
    first = newline.search(text)

    def replacement(match: re.Match[str]) -> str:
        ending = newline.search(match[0]) or first
        return (ending[0] if ending else "\n").join(new_lines)

    return old.sub(replacement, text), count
