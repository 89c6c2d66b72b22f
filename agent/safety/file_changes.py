"""The tool middleware that keeps earlier versions of files, and marks those that are untrusted."""

import asyncio
import contextlib
import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agent.safety import allowed_folders, installs
from agent.safety.opened_files import OpenedFiles
from agent.tool import Arguments, Effect, Execute, Invocation, Output, ToolContext, call_handler
from profiles.base.text import verbatim
from profiles.base.threads import in_thread
from profiles.context import HomeContext
from profiles.versions import changes
from profiles.versions.recorder import ChangeCause
from profiles.versions.scan import DEPENDENCIES
from profiles.versions.store import StoreUnusable
from profiles.versions.tracker import RunningCommand, WorkspaceVersions
from profiles.workspace import Workspace

SHELL, WRITE, PATCH, RESTORE = "terminal", "write_file", "patch", "restore_files"
_FRESH_SECONDS = 0.5  # after a longer wait, as for an approval, the files are scanned again
_DEPENDENCY = f"({'|'.join(map(re.escape, sorted(DEPENDENCIES)))})"
# Running an installed program is not reading a stranger's text, but naming its other files is.
_READS_DEPENDENCY = re.compile(
    rf"(?<![\w.-]){_DEPENDENCY}/(?!\.?bin/)[^\s/;|&*]|\bcd +(\S*/)?{_DEPENDENCY}(?![\w.-])"
)
_NOT_WRITABLE = re.compile("(?i)read-only file system|permission denied")

log = logging.getLogger(__name__)


class FileChanges:
    """Middleware in front of the guard, which asks about any change that cannot be undone."""

    def __init__(self, ctx: HomeContext, max_workspace_bytes: int) -> None:
        self._ctx, self._max_workspace_bytes = ctx, max_workspace_bytes
        self._writing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def __call__(self, execute: Execute) -> Execute:
        async def tracked(invocation: Invocation) -> Output:
            ctx, turn = self._ctx, invocation.context.turn
            files = invocation.context.files
            # A coding task's worktree is a copy, whose versions git keeps.
            if invocation.tool.name not in (SHELL, WRITE, PATCH, RESTORE) or files.task_folder:
                return await execute(invocation)
            versions = WorkspaceVersions(files, self._max_workspace_bytes, ctx.clock)
            # To the rest of a group, what one member writes is someone else's text.
            tainted = invocation.context.group is not None or await ctx.retry_on_store_error(
                installs.is_tainted, ctx.db, turn
            )
            call = _TrackedCall(invocation, versions, self._writing[files.name], tainted)
            return await call.run(execute)

        return tracked


class _TrackedCall:
    """One call, with a scan of the files before and after it."""

    def __init__(
        self,
        invocation: Invocation,
        versions: WorkspaceVersions,
        writing: asyncio.Lock,
        tainted: bool,
    ) -> None:
        self._invocation, self._versions, self._writing = invocation, versions, writing
        self._turn, self._name = invocation.context.turn, invocation.tool.name
        self._person = self._turn.identity.person
        self._values = invocation.arguments.model_dump()
        self._tainted = tainted  # whether what it writes is marked
        self._scanned_at = -_FRESH_SECONDS
        self._running: RunningCommand | None = None

    @property
    def _tainted_run(self) -> str:
        return self._turn.key if self._tainted else ""

    async def run(self, execute: Execute) -> Output:
        invocation, action, tool = self._invocation, self._invocation.action, self._invocation.tool
        if self._turn.untrusted and action.effect is not Effect.READ:
            danger, feeds_prompt = await in_thread(self._person, self._risks)
            lasting = action.lasting or feeds_prompt or bool(danger)  # so that a person decides
            action = replace(action, danger=action.danger or danger, lasting=lasting)
        profile = self._turn.profile
        if self._name == SHELL and self._tainted and profile.allowed_paths:
            folder = await in_thread(self._person, allowed_folders.at_risk, profile, action.command)
            invocation.context.outbound.folders_read_only = not folder
            if folder and action.effect is not Effect.READ:
                danger = f"could change files in {verbatim(str(folder))} with no way to undo it"
                danger = " and ".join(filter(None, [action.danger, danger]))
                action = replace(action, danger=danger, lasting=True)
        if self._name != RESTORE:  # which keeps its own versions
            tool = replace(tool, handler=self._command if self._name == SHELL else self._write)
        try:
            return await execute(replace(invocation, action=action, tool=tool))
        finally:
            if self._running:  # only now, since the guard may have put AGENTS.md back
                with self._logging_failure():
                    cause = ChangeCause(SHELL, self._tainted_run)
                    await in_thread(self._person, self._versions.end, self._running, cause)

    def _file(self) -> Path:
        return Workspace(self._versions.profile).resolve(self._values["path"])

    def _risks(self) -> tuple[str, bool]:
        """Why a person must be asked, and whether the call may change the prompt."""
        feeds_prompt = self._name == RESTORE and changes.feeds_the_prompt(
            self._versions, self._values["change"], self._values["path"]
        )
        file = self._file() if self._name in (WRITE, PATCH) else None
        if file and not os.path.lexists(file):
            return "", False
        try:
            unkept = self._versions.snapshot(self._turn.key, file)
        except StoreUnusable:
            return "could destroy files, and no earlier versions can be kept now", feeds_prompt
        self._scanned_at = time.monotonic()
        names = verbatim(changes.named(unkept))
        return f"could destroy {names}, with no room for a copy" if unkept else "", feeds_prompt

    async def _write(self, _arguments: Arguments, _context: ToolContext) -> Output:
        def prepare() -> Path:
            file = self._file()
            with self._logging_failure():
                self._versions.snapshot(self._tainted_run, file)
            if self._tainted:
                self._versions.mark(file)
            return file

        async with self._writing:
            file = await in_thread(self._person, prepare)
            try:
                return await call_handler(self._invocation)
            finally:
                with self._logging_failure():
                    cause = ChangeCause(self._name, self._tainted_run, rewrites=self._name == WRITE)
                    await in_thread(self._person, self._versions.record_write, file, cause)

    async def _command(self, _arguments: Arguments, _context: ToolContext) -> Output:
        action, tainted, opened = self._invocation.action, self._tainted, OpenedFiles()
        self._invocation.context.outbound.has_read_untrusted = opened.so_far

        def prepare() -> None:
            if action.effect is not Effect.READ:
                stale = time.monotonic() - self._scanned_at >= _FRESH_SECONDS
                with self._logging_failure():
                    self._running = self._versions.begin(self._tainted_run, scan_first=stale)
            opened.watch(self._versions.untrusted_files(self._running))

        try:
            await in_thread(self._person, prepare)
            self._tainted = True  # a command that is cut off may have downloaded something
            output = await call_handler(self._invocation)
        finally:
            read = await in_thread(self._person, opened.close)
        read = read or bool(_READS_DEPENDENCY.search(action.command))
        installing = installs.only_installs(action.command)
        self._tainted = tainted or read or (output.untrusted and not installing)
        text = output.text + (installs.READ_UNTRUSTED if installing and read else "")
        if self._invocation.context.outbound.folders_read_only and _NOT_WRITABLE.search(text):
            text += allowed_folders.READ_ONLY
        return replace(output, text=text, untrusted=output.untrusted or read)

    @contextlib.contextmanager
    def _logging_failure(self) -> Iterator[None]:
        """The call goes on, since it may be the one that makes room on the disk."""
        try:
            yield
        except StoreUnusable as error:
            log.warning("%s", error, extra={"run": self._turn.key})
