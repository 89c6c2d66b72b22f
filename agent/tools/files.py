"""The file tools: read_file, write_file, patch and search_files."""

import asyncio
import io
import re
from array import array
from bisect import bisect_left
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from agent.media.text import encoding_of, errors_for
from agent.subprocess_pool import SubprocessPool
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.tools.file_text import Window, not_text, read
from agent.tools.search import search
from profiles.base.errors import HermesError
from profiles.base.threads import in_thread
from profiles.versions.marks import any_untrusted
from profiles.workspace import INSTRUCTIONS, Workspace

SEARCH_SECONDS = 10.0
_MAX_PATCHED_BYTES = 5 * 2**20
_NEWLINE = re.compile(r"\r\n?|\n")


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
    # One change at a time in a profile, so that none undoes another or slips past the limit.
    changing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
    subprocesses = SubprocessPool()

    async def write_file(arguments: WriteFile, context: ToolContext) -> str:
        workspace = Workspace(context.profile, max_workspace_bytes, context.identity.person)
        data = arguments.content.encode(errors="replace")
        async with changing[context.profile.name]:
            await in_thread(context.identity.person, workspace.write_bytes, arguments.path, data)
        return f"Wrote {len(data):,} bytes to {arguments.path}."

    async def patch(arguments: Patch, context: ToolContext) -> str:
        workspace = Workspace(context.profile, max_workspace_bytes, context.identity.person)
        async with changing[context.profile.name]:
            return await in_thread(context.identity.person, _patch, workspace, arguments)

    return [
        Tool(
            name="read_file",
            description="Read a text or PDF file. Relative paths start in your workspace.",
            arguments=ReadFile,
            handler=partial(_read_file, subprocesses),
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
            handler=partial(_search_files, subprocesses),
            action=Action(Effect.READ),
        ),
    ]


def _writing(arguments: WriteFile | Patch, context: ToolContext) -> Action:
    workspace, places = Workspace(context.profile), (INSTRUCTIONS, f"~/{INSTRUCTIONS}")
    lasting = any(workspace.is_within(arguments.path, place) for place in places)
    return Action(Effect.WRITE, "write", lasting=lasting)


async def _read_file(
    subprocesses: SubprocessPool, arguments: ReadFile, context: ToolContext
) -> Output:
    offset, limit, column = arguments.offset or 1, arguments.limit or None, arguments.column or 1
    if min(offset, limit or 1, column) < 1:
        raise HermesError("offset, limit and column count from 1, and cannot be negative.")
    workspace, person = Workspace(context.profile), context.identity.person
    real = await in_thread(person, workspace.resolve, arguments.path)
    text = await read(
        workspace, arguments.path, Window(offset, limit, column), subprocesses, person
    )
    untrusted = await in_thread(person, any_untrusted, context.profile.root, [real])
    return Output(text, untrusted=untrusted)


async def _search_files(
    subprocesses: SubprocessPool, arguments: SearchFiles, context: ToolContext
) -> Output:
    names, glob = arguments.target == "files", arguments.file_glob or ""
    workspace = Workspace(context.profile)
    work = partial(search, workspace, arguments.pattern, arguments.path, names, glob)
    found, finished = await subprocesses.run(context.identity.person, work, SEARCH_SECONDS)
    lines, files = [line for line, _ in found], [Path(file) for _, file in found if file]
    if not finished:
        lines.append("[The search was cut short. Simplify the pattern, or narrow the path.]")
    return Output(
        "\n".join(lines) or "Nothing matches.",
        failed=not (finished or found),
        untrusted=await in_thread(
            context.identity.person, any_untrusted, context.profile.root, files
        ),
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
    """Any line ending matches any other, and new lines end as the ones that they replace do."""
    plain, old, new = map(_plain, (text, patch.old_string, patch.new_string))
    if not (count := plain.count(old)):
        raise HermesError(
            f"old_string is not in {patch.path}. Read the file, and copy the text exactly."
        )
    if count > 1 and not patch.replace_all:
        raise HermesError(
            f"old_string is in {patch.path} {count} times. "
            "Add the text around the one you mean, or set replace_all."
        )
    if count * (len(new) - len(old)) > _MAX_PATCHED_BYTES:
        raise HermesError(f"That would make {patch.path} too large. Replace less.")
    # Where `plain` lost a character, to find its positions in `text`.
    shortened = array("q", (crlf.start() - n for n, crlf in enumerate(re.finditer("\r\n", text))))
    first_ending = _NEWLINE.search(text)
    result, copied, found = io.StringIO(newline=""), 0, -len(old)
    for _ in range(count):
        found = plain.index(old, found + len(old))
        start, end = (at + bisect_left(shortened, at) for at in (found, found + len(old)))
        ending = _NEWLINE.search(text, start, end) or first_ending
        result.write(text[copied:start] + new.replace("\n", ending[0] if ending else "\n"))
        copied = end
    return result.getvalue() + text[copied:], count


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
