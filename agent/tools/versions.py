"""The tools that list changes to files, and take one back."""

from typing import Any

from pydantic import Field

from agent.safety.file_changes import RESTORE
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from profiles.base.clock import Clock
from profiles.base.threads import in_thread
from profiles.versions import changes
from profiles.versions.tracker import WorkspaceVersions

LISTED = 30


class FileVersions(Arguments):
    path: str = Field("", description="Only changes to this file or folder")


class RestoreFiles(Arguments):
    change: int = Field(description="A number from file_versions")
    path: str = Field("", description="Only this file or folder")


def version_tools(max_workspace_bytes: int, clock: Clock) -> list[Tool[Any]]:
    async def file_versions(arguments: FileVersions, context: ToolContext) -> Output:
        versions = WorkspaceVersions(context.profile, max_workspace_bytes, clock)
        found = await in_thread(
            context.identity.person, changes.changes, versions, arguments.path, LISTED
        )
        zone = context.profile.zone
        lines = (f"{c.number}. {c.when(zone)}, {c.cause}: {c.summary()}" for c in found)
        return Output(
            "\n".join(lines) or "No change of the last week is kept.",
            untrusted=any(change.untrusted for change in found),
        )

    async def restore_files(arguments: RestoreFiles, context: ToolContext) -> Output:
        versions, turn = (
            WorkspaceVersions(context.profile, max_workspace_bytes, clock),
            context.turn,
        )
        person, run = context.identity.person, turn.key if turn.untrusted else ""
        done = await in_thread(
            person, changes.restore, versions, arguments.change, arguments.path, person, run
        )
        undo = f" To undo this, restore change {done.undo}." if done.undo else ""
        return Output(done.text + undo, untrusted=done.untrusted)

    return [
        Tool(
            name="file_versions",
            description="List the last week's changes to files, to undo one or recover a deleted "
            "or overwritten file's earlier version with restore_files.",
            arguments=FileVersions,
            handler=file_versions,
            action=Action(Effect.READ),
            rare=True,
        ),
        Tool(
            name=RESTORE,
            description="Undo a change: put deleted or overwritten files back as they were before "
            "it, and remove those that it made.",
            arguments=RestoreFiles,
            handler=restore_files,
            action=Action(Effect.WRITE, "write"),
            rare=True,
        ),
    ]
