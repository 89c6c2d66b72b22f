"""Searching earlier conversations, for the model and in the chat."""

from agent.history.tool import session_search_tool
from hermes.features.search.commands import search_command
from hermes.runtime.app import App


async def install(app: App) -> None:
    app.tools.add(session_search_tool(app.ctx.db))
    app.commands.add(search_command(app.ctx.db))
