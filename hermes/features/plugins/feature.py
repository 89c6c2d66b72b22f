"""What plugins and the program have registered, put in the same registries as the rest."""

import logging

from gateway.commands.registry import Command
from hermes.runtime.app import App
from profiles.base.errors import HermesError

log = logging.getLogger(__name__)


async def install(app: App) -> None:
    ctx, extensions = app.ctx, app.extensions
    ctx.profiles.plugin_skills = tuple(extensions.skills)
    for plugin, added in extensions.abilities:
        try:
            if isinstance(added, Command):
                app.commands.add(added)
            else:
                app.tools.add(added)
        except HermesError as error:
            if not plugin:
                raise
            extensions.problems.append(
                f"The plugin {plugin} runs without its {added.name}. {error}"
            )
    for problem in extensions.problems:
        log.error("%s", ctx.redact(problem))
    if extensions.problems and app.runner.supervisors.keys() & ctx.settings.platforms.keys():
        async with ctx.db.transaction() as tx:
            await ctx.outbox.tell_owner(tx, "plugins", "\n".join(extensions.problems))
    for bridge in extensions.bridges:
        bridge.app = app
