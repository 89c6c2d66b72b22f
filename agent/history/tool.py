"""The `session_search` tool."""

from pydantic import Field

from agent.context.prompt import ReadText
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


def session_search_tool(db: Database, hint: ReadText) -> Tool[SessionSearch]:
    """`hint` ends each result, and says where else to look."""

    async def session_search(arguments: SessionSearch, context: ToolContext) -> Output:
        search = Search(db, context.profile)
        if 0 < arguments.around < 2**63:
            found = await search.around(arguments.around, NEIGHBOURS)
        elif arguments.query.strip():
            found = await search.find(arguments.query, HITS)
        else:
            raise HermesError("Give a query, or a hit's id as around.")
        lines = []
        for hit in found:
            length = HIT_LENGTH if hit.id == arguments.around else NEIGHBOUR_LENGTH
            text = hit.text[:length] + ("…" if len(hit.text) > length else "")
            place = f"id {hit.id}, lineage_id {hit.lineage_id}, {hit.when(context.profile.zone)}"
            lines.append(f"[{place}] {hit.speaker}: {text}")
        untrusted = any(hit.untrusted for hit in found)
        text = "\n".join(lines) or "Nothing was found."
        return Output(f"{text}\n{await hint(context.turn)}".rstrip(), untrusted=untrusted)

    return Tool(
        name="session_search",
        description="Search earlier conversations by a few keywords.",
        arguments=SessionSearch,
        handler=session_search,
        action=Action(Effect.READ),
    )
