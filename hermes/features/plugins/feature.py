"""What plugins and the program have registered, put in the same registries as the rest."""

import logging

from gateway.commands.registry import Command
from hermes.runtime.app import Core
from profiles.base.errors import HermesError

log = logging.getLogger(__name__)


async def install(core: Core) -> None:
    household, extensions = core.household, core.extensions
    household.profiles.plugin_skills = tuple(extensions.skills)
    for plugin, added in extensions.abilities:
        try:
            if isinstance(added, Command):
                core.commands.add(added)
            else:
                core.tools.add(added)
        except HermesError as error:
            if not plugin:
                raise
            extensions.problems.append(
                f"The plugin {plugin} runs without its {added.name}. {error}"
            )
    for problem in extensions.problems:
        log.error("%s", household.redact(problem))
    if extensions.problems and core.runner.links.keys() & household.settings.platforms.keys():
        async with household.db.transaction() as tx:
            await household.outbox.tell_owner(tx, "plugins", "\n".join(extensions.problems))
    for bridge in extensions.bridges:
        bridge.core = core
