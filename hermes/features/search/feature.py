"""Searching earlier conversations, for the model and in the chat."""

from agent.history.tool import session_search_tool
from hermes.features.search.commands import search_command
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    core.tools.add(session_search_tool(core.household.db))
    core.commands.add(search_command(core.household.db))
