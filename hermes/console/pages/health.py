"""The platforms and the queues."""

from adapters.control_socket import Json
from gateway import health
from hermes.console.pages.types import Query
from hermes.runtime.app import Core


async def read(core: Core, _: Query) -> Json:
    settings = core.household.settings
    report = await health.report(core.household, core.runner.links)
    # A platform with a token has no link while a terminal or the console has opened the home.
    unlinked = {
        name: {"state": "not running" if section.bot_token else "off"}
        for name, section in settings.platforms.items()
    }
    return report | {"platforms": unlinked | report["platforms"], "model": settings.model.name}
