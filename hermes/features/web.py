"""The tools that reach beyond the conversation: the web, and other chats."""

from agent.tools.messaging import send_message_tool
from agent.web.tool import web_tools
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    household = core.household
    core.tools.add(*web_tools(household.settings.web, core.egress), send_message_tool(household))
