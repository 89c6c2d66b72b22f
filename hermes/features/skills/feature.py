"""Skills: their index in the prompt, their tools and their commands."""

import asyncio

from agent.context.prompt import PromptLayer
from agent.skills.library import Skills
from agent.skills.prompt import index
from agent.skills.tool import skill_manage_tool, skill_view_tool
from agent.turn import Turn
from hermes.features.skills.commands import skill_by_name, skill_commands
from hermes.runtime.app import App
from hermes.runtime.feature import Feature


async def setup(app: App) -> Feature:
    async def layer(turn: Turn) -> str:
        if "skill_view" not in app.tools.granted(turn):
            return ""
        return index(await asyncio.to_thread(Skills(turn.profile).all))

    return Feature(
        tools=[skill_view_tool(), skill_manage_tool(app.tools)],
        commands=skill_commands(),
        command_fallbacks=[skill_by_name],
        prompt_layers=[PromptLayer("skills", "list of skills", layer)],
    )
