"""The tools that reach beyond the conversation: the web, and other chats."""

from agent.tools.messaging import send_message_tool
from agent.web.tool import web_tools
from hermes.runtime.app import App


async def install(app: App) -> None:
    ctx = app.ctx
    app.tools.add(*web_tools(ctx.settings.web, app.egress), send_message_tool(ctx))
