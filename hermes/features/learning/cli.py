"""`hermes learning`."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path

from cyclopts import App

from agent.learning import service
from agent.learning.procedure.findings import findings_of
from agent.learning.procedure.savings import by_day
from agent.learning.procedure.store import ProcedureStore
from agent.learning.skill import as_skill
from agent.skills import installer
from hermes.cli.common import AsJson, ProfileName, opened_home, print_rows, require_profile
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.profile import OWNERS_PROFILE

app = App(name="learning")


@app.default
@app.command(name="list")
async def listing(*, profile: ProfileName = OWNERS_PROFILE, as_json: AsJson = False) -> None:
    """List a profile's procedures, and what else was found in its runs."""
    async with _opened(profile) as ctx:
        rows = await service.list_procedures(ctx.db, profile)
        found = await findings_of(ctx.db, profile)
    columns = ["name", "version", "code", "state", "answers_by", "answers", "wasted_reads"]
    print_rows(
        rows,
        as_json,
        [*columns, "calls_saved", "tokens_saved", "reason"],
        "Nothing has been learned yet.",
    )
    if found and not as_json:
        print()
        print_rows(found, False, ["kind", "subject", "text"], "")


@app.command
async def findings(*, profile: ProfileName = OWNERS_PROFILE, as_json: AsJson = False) -> None:
    """List recurring errors, their fixes, slowdowns, and why a request was not learned."""
    async with _opened(profile) as ctx:
        rows = await findings_of(ctx.db, profile)
    print_rows(rows, as_json, ["found_at", "kind", "subject", "text"], "Nothing has been found.")


@app.command
async def savings(*, profile: ProfileName = OWNERS_PROFILE, as_json: AsJson = False) -> None:
    """Show the calls and tokens saved each day, after subtracting wasted reads."""
    async with _opened(profile) as ctx:
        rows = await by_day(ctx.db, profile)
    columns = ["day", "answers", "calls_saved", "tokens_saved", "calls_spent", "tokens_spent"]
    print_rows(rows, as_json, columns, "Nothing has been saved or spent yet.")


@app.command
async def show(name: str, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Print a version as JSON, given its name or its code."""
    async with _opened(profile) as ctx:
        version = await service.find_version(ProcedureStore(ctx.db, profile), name)
    header = {"code": version.code, "state": version.state}
    print(json.dumps(header | json.loads(version.procedure.dump()), indent=2))


@app.command
async def export(
    name: str, folder: Path = Path(), /, *, profile: ProfileName = OWNERS_PROFILE
) -> None:
    """Write a version as a skill: a SKILL.md, with its JSON beside it.

    Parameters
    ----------
    folder
        Where the skill's own folder is made.
    """
    async with _opened(profile) as ctx:
        skill = as_skill(await service.find_version(ProcedureStore(ctx.db, profile), name))
    if (target := folder / skill.folder_name).exists():
        raise HermesError(f"{target} exists. Move it, or name another folder.")
    try:
        installer.activate(skill, target)
    except OSError as error:
        raise HermesError(f"Cannot write {target}: {error.strerror}. Check the path.") from error
    print(f"Wrote {target}.")


@app.command
async def approve(name: str, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Make a version live now. One with effects is named by its code, and runs for you alone."""
    async with _opened(profile) as ctx:
        version = await service.find_version(ProcedureStore(ctx.db, profile), name)
        someone_elses = profile != OWNERS_PROFILE and await ctx.people.get(profile)
        if someone_elses and version.procedure.needs_approval:
            raise HermesError(f"Only {profile} can approve this, with /learned in their chat.")
        async with ctx.db.transaction(profile) as tx:
            reply = await service.ProcedureService(tx, profile).approve(name, OWNERS_PROFILE)
    print(reply)


@app.command
async def suspend(name: str, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Stop a procedure until it is approved again."""
    async with _opened(profile) as ctx, ctx.db.transaction(profile) as tx:
        reply = await service.ProcedureService(tx, profile).suspend(name)
    print(reply)


@app.command
async def rollback(name: str, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Go back to the last version that was live."""
    async with _opened(profile) as ctx, ctx.db.transaction(profile) as tx:
        reply = await service.ProcedureService(tx, profile).rollback(name)
    print(reply)


@app.command
async def delete(name: str, /, *, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Delete every version of a procedure."""
    async with _opened(profile) as ctx, ctx.db.transaction(profile) as tx:
        reply = await service.ProcedureService(tx, profile).delete(name)
    print(reply)


@contextlib.asynccontextmanager
async def _opened(profile: str) -> AsyncIterator[HomeContext]:
    async with opened_home() as ctx:
        require_profile(ctx.home, profile)
        yield ctx
