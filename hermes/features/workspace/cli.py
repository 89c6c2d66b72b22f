"""`hermes files`."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import asdict

from cyclopts import App

from hermes.cli.common import (
    AsJson,
    Number,
    ProfileName,
    Switch,
    opened_home,
    print_rows,
    print_text,
    require_profile,
)
from profiles.base.errors import HermesError
from profiles.profile import OWNERS_PROFILE
from profiles.versions import changes
from profiles.versions.tracker import WorkspaceVersions

app = App(name="files")


@app.default
@app.command(name="list")
async def show(
    path: str = "",
    /,
    *,
    profile: ProfileName = OWNERS_PROFILE,
    limit: Number = 50,
    as_json: AsJson = False,
) -> None:
    """List the last week's changes to a workspace, or to one file or folder in it."""
    async with _opened(profile) as versions:
        found = changes.changes(versions, path, limit)
    rows = [asdict(change) | {"files": change.summary()} for change in found]
    for row in rows:
        row["changed_at"] = row.pop("at")
    columns = ["number", "changed_at", "cause", "files"]
    print_rows(rows, as_json, columns, "No change of the last week is kept.")


@app.command
async def restore(
    number: Number, path: str = "", /, *, profile: ProfileName = OWNERS_PROFILE
) -> None:
    """Put files back as they were before a change: all of its files, or those at a path."""
    async with _opened(profile) as versions:
        done = changes.restore(versions, number, path, profile)
    print_text(done.text + (f" To undo this, restore change {done.undo}." if done.undo else ""))


@app.command
async def trust(path: str, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Mark a file, or every file in a folder, as trusted."""
    async with _opened(profile) as versions:
        print(f"Marks taken off: {changes.trust(versions, path):,}.")


@app.command
async def clear(*, profile: ProfileName = OWNERS_PROFILE, yes: Switch = False) -> None:
    """Delete a profile's earlier versions for good."""
    async with _opened(profile) as versions:
        if not yes:
            raise HermesError("This cannot be undone. Add --yes to delete the earlier versions.")
        versions.clear()
    print("The earlier versions are deleted.")


@contextlib.asynccontextmanager
async def _opened(name: str) -> AsyncIterator[WorkspaceVersions]:
    async with opened_home() as ctx:
        require_profile(ctx.home, name)
        limit = ctx.settings.sandbox.max_workspace_mb * 2**20
        yield WorkspaceVersions(await ctx.profiles.open(name), limit, ctx.clock)
