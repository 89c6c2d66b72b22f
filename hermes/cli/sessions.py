"""`hermes sessions`."""

import json
from dataclasses import asdict

from cyclopts import App

from agent.history.search import Search
from agent.history.store import History
from agent.messages import dump_message
from hermes.cli.common import (
    AsJson,
    Number,
    ProfileName,
    opened_home,
    print_rows,
    print_text,
    require_profile,
)
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.profile import OWNERS_PROFILE, Profile

app = App(name="sessions")


@app.default
@app.command(name="list")
async def show(
    *, profile: ProfileName = OWNERS_PROFILE, limit: Number = 50, as_json: AsJson = False
) -> None:
    """List a profile's conversations, the latest first."""
    async with opened_home() as ctx:
        sessions = await History(ctx.db, await _open(ctx, profile)).sessions(limit)
    rows = [{"lineage_id": s.id, "updated_at": s.updated_at, "title": s.title} for s in sessions]
    print_rows(rows, as_json, ["lineage_id", "updated_at", "title"], "There are no conversations.")


@app.command
async def search(
    *words: str, profile: ProfileName = OWNERS_PROFILE, limit: Number = 20, as_json: AsJson = False
) -> None:
    """Search what was said. Put -- before a word that begins with a hyphen."""
    if not words:
        raise HermesError("Say what to look for, such as `hermes sessions search dentist`.")
    async with opened_home() as ctx:
        finder = Search(ctx.db, await _open(ctx, profile))
        rows = [asdict(match) for match in await finder.find(" ".join(words), limit)]
    for row in rows:
        row["said_at"], row["snippet"] = row.pop("at"), row.pop("text")
    print_rows(rows, as_json, ["lineage_id", "said_at", "speaker", "snippet"], "Nothing was found.")


@app.command
async def export(
    lineage_id: Number, /, *, profile: ProfileName = OWNERS_PROFILE, as_json: AsJson = False
) -> None:
    """Print a conversation as Markdown, or with its tool calls and results as JSON."""
    async with opened_home() as ctx:
        opened = await _open(ctx, profile)
        transcript = await Search(ctx.db, opened).transcript(lineage_id)
        messages = await History(ctx.db, opened).messages(lineage_id)
    if not transcript:
        raise HermesError(f"{profile} has no conversation {lineage_id}. See `hermes sessions`.")
    if as_json:
        print(json.dumps([json.loads(dump_message(message)) for message in messages], indent=2))
        return
    text = "\n\n".join(f"## {s.speaker}, {s.when(opened.zone)}\n\n{s.text}" for s in transcript)
    print_text(text)


async def _open(ctx: HomeContext, name: str) -> Profile:
    require_profile(ctx.home, name)
    return await ctx.profiles.open(name)
