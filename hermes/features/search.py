"""Searching earlier conversations, for the model and in the chat."""

from agent.tools.session_search import session_search_tool
from gateway.commands.search import search_command
from hermes.core import Core


async def install(core: Core) -> None:
    core.tools.add(session_search_tool(core.household.db))
    core.commands.add(search_command(core.household.db))
