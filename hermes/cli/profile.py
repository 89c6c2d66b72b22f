"""`hermes profile`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from agent.history.store import History
from hermes.cli.common import AsJson, opened_home, print_rows
from profiles.base.errors import HermesError
from profiles.base.files import replacing_bytes
from profiles.context import HomeContext
from profiles.lifecycle import archive, operations
from profiles.people.identity import Address
from profiles.profile import OWNERS_PROFILE, Profile

app = App(name="profile")


async def _summary(ctx: HomeContext, name: str) -> dict[str, Any]:
    sessions, used_at = await History(ctx.db, Profile(name, ctx.home)).session_stats()
    return {
        "name": name,
        "kind": "personal" if ctx.people.is_personal(name) else "shared",
        "sessions": sessions,
        "used_at": used_at,
    }


@app.default
@app.command(name="list")
async def list_all(*, as_json: AsJson = False) -> None:
    """List the profiles."""
    async with opened_home() as ctx:
        rows = [await _summary(ctx, name) for name in operations.names(ctx.home)]
    print_rows(rows, as_json, ["name", "kind", "sessions", "used_at"], "")


@app.command
async def show(name: str = OWNERS_PROFILE, /, *, as_json: AsJson = False) -> None:
    """Show a profile's folder, accounts and settings."""
    async with opened_home() as ctx:
        folder = operations.existing(ctx.home, name)
        accounts = [str(account) for account in await ctx.people.accounts(name)]
        facts = await _summary(ctx, name) | {"folder": str(folder), "accounts": accounts}
        facts |= (await ctx.profiles.open(name)).settings.model_dump(mode="json")
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        facts["accounts"] = ", ".join(accounts)
        del facts["used_at"]
        rows = [{"key": key, "value": value} for key, value in facts.items()]
        print_rows(rows, False, ["key", "value"], "")


@app.command
async def reopen(chat: str, /) -> None:
    """Give a chat back the profile it had before more people could read it. All will see it."""
    async with opened_home() as ctx:
        name = await ctx.audiences.reopen(Address.parse(chat))
    print(f"{chat} has the profile {name} again.")


@app.command
async def create(name: str, /) -> None:
    """Make an empty profile, for a channel or for the terminal."""
    async with opened_home() as ctx:
        await operations.create(ctx, name)
    print(f"Created {ctx.home.profiles / name}.")


@app.command
async def clone(source: str, name: str, /) -> None:
    """Copy a profile's persona, settings, memory, skills and workspace; not history or jobs."""
    async with opened_home() as ctx:
        await operations.create(ctx, name, like=source)
    print(f"Created {ctx.home.profiles / name}, with the memory and files of {source}.")


@app.command
async def export(name: str, file: Path | None = None, /) -> None:
    """Write a profile's files and rows to a new zip, by default NAME.zip."""
    path = file or Path(f"{name}.zip")
    async with opened_home() as ctx:
        _check_destination(path, operations.existing(ctx.home, name))
        try:
            with replacing_bytes(path) as out:
                await archive.export(ctx, name, out)
        except OSError as error:
            raise HermesError(f"Cannot write {path}: {error.strerror}. Name another.") from error
    print(f"Wrote {path}.")


def _check_destination(path: Path, profile: Path) -> None:
    if path.resolve().is_relative_to(profile.resolve()):
        raise HermesError("The zip would contain itself. Name a file outside the profile.")
    if os.path.lexists(path):
        raise HermesError(f"{path} exists. Name a new file.")


@app.command(name="import")
async def restore(file: Path, name: str | None = None, /) -> None:
    """Make a new profile from an export, under its old name or the one given."""
    async with opened_home() as ctx:
        name = await archive.restore(ctx, file, name)
    print(f"Imported {name}.")
    if (jobs := ctx.home.profiles / name / archive.DORMANT_JOBS).exists():
        print(f"Its jobs do not run yet. Read {jobs}, then rename it to jobs.json.")


@app.command
async def delete(name: str, /, *, yes: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Erase a profile's files and rows for good. It needs --yes."""
    async with opened_home() as ctx:
        operations.existing(ctx.home, name)
        if not yes:
            raise HermesError(f"This erases {name} for good. Export it first, then add --yes.")
        await operations.erase(ctx, name)
    print(f"Deleted {name}.")
