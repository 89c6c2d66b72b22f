"""Search of earlier conversations: its tool and its command."""

from agent.history.tool import session_search_tool
from hermes.features.search.commands import search_command
from hermes.runtime.app import App
from hermes.runtime.feature import Feature


async def setup(app: App) -> Feature:
    db = app.ctx.db
    return Feature(tools=[session_search_tool(db)], commands=[search_command(db)])
