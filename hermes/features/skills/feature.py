"""Skills: their index in the prompt, their tools and their commands."""

import asyncio

from agent.skills.library import Skills
from agent.skills.prompt import index
from agent.skills.tool import skill_manage_tool, skill_view_tool
from agent.turn import Turn
from hermes.features.skills.commands import skill_by_name, skill_commands
from hermes.runtime.app import App


async def install(app: App) -> None:
    async def layer(turn: Turn) -> str:
        if "skill_view" not in app.tools.granted(turn):
            return ""
        return index(await asyncio.to_thread(Skills(turn.profile).all))

    app.context.layers["skills"] = layer
    app.tools.add(skill_view_tool(), skill_manage_tool(app.tools))
    app.commands.add(*skill_commands())
    app.commands.fallbacks.append(skill_by_name)
