"""The `session_search` tool."""

from pydantic import Field

from agent.history.search import Search
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from profiles.base.errors import HermesError
from profiles.store.database import Database

HITS = 8
NEIGHBOURS = 2
HIT_LENGTH = 4000
NEIGHBOUR_LENGTH = 600


class SessionSearch(Arguments):
    query: str = ""
    around: int = Field(default=0, description="A hit's id, to read what surrounds it")


def session_search_tool(db: Database) -> Tool[SessionSearch]:
    async def session_search(arguments: SessionSearch, context: ToolContext) -> Output:
        search = Search(db, context.profile)
        if 0 < arguments.around < 2**63:
            found = await search.around(arguments.around, NEIGHBOURS)
        elif arguments.query.strip():
            found = await search.find(arguments.query, HITS)
        else:
            raise HermesError("Give a query, or a hit's id as around.")
        lines = []
        for said in found:
            length = HIT_LENGTH if said.id == arguments.around else NEIGHBOUR_LENGTH
            text = said.text[:length] + "…" * (len(said.text) > length)
            place = f"id {said.id}, lineage_id {said.lineage_id}, {said.when(context.profile.zone)}"
            lines.append(f"[{place}] {said.speaker}: {text}")
        untrusted = any(said.untrusted for said in found)
        return Output("\n".join(lines) or "Nothing was found.", untrusted=untrusted)

    return Tool(
        name="session_search",
        description="Search earlier conversations by a few keywords.",
        arguments=SessionSearch,
        handler=session_search,
        action=Action(Effect.READ),
    )
