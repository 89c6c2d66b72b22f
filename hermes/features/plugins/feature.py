"""The tools and commands that plugins and an embedding program have registered."""

import logging
from typing import Any

from agent.tool import Tool
from gateway.commands.registry import Command
from hermes.runtime.app import App
from hermes.runtime.feature import Feature
from profiles.base.errors import HermesError

log = logging.getLogger(__name__)


async def setup(app: App) -> Feature:
    ctx, extensions = app.ctx, app.extensions
    tools: list[Tool[Any]] = []
    commands: list[Command] = []
    for plugin, added in extensions.tools_and_commands:
        try:
            if isinstance(added, Command):
                app.commands.check_names(*commands, added)
                commands.append(added)
            else:
                app.tools.check_names(*tools, added)
                tools.append(added)
        except HermesError as error:
            if not plugin:
                raise
            extensions.problems.append(
                f"The plugin {plugin} runs without its {added.name}. {error}"
            )
    for problem in extensions.problems:
        log.error("%s", ctx.redact(problem))
    if extensions.problems and app.has_chat_platform:
        async with ctx.db.transaction() as tx:
            await ctx.outbox.notify_owner(tx, "plugins", "\n".join(extensions.problems))
    return Feature(tools=tools, commands=commands)
