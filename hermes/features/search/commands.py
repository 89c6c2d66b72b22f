"""/search."""

from agent.history.search import Search
from gateway.commands.registry import Command, CommandCall, Response
from profiles.base.errors import HermesError
from profiles.base.text import verbatim
from profiles.content import Button
from profiles.store.database import Database

HITS = 8


def search_command(db: Database) -> Command:
    async def search(call: CommandCall) -> Response:
        if not call.arguments:
            raise HermesError("Say what to look for, such as /search dentist.")
        profile = call.turn.profile
        found = await Search(db, profile).find(call.arguments, HITS)
        lines = (
            f"#{s.lineage_id} · {s.when(profile.zone)} · {verbatim(f'{s.speaker}: {s.text}')}"
            for s in found
        )
        others = dict.fromkeys(s.lineage_id for s in found if s.lineage_id != call.turn.session)
        buttons = [Button(f"Resume #{session}", f"/resume {session}") for session in others]
        return Response("\n\n".join(lines) or "Nothing was found.", buttons=buttons[:5])

    return Command("search", "Search earlier conversations", search, tool="session_search")
