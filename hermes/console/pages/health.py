"""The platforms and the queues."""

from gateway import health
from hermes.console.pages.shapes import Query
from hermes.core import Core
from profiles.wire import Json


async def read(core: Core, _: Query) -> Json:
    settings = core.household.settings
    report = await health.report(core.household, core.runner.links)
    # A platform with a token has no link while a terminal or the console has opened the home.
    unlinked = {
        name: {"state": "not running" if section.bot_token else "off"}
        for name, section in settings.platforms.items()
    }
    return report | {"platforms": unlinked | report["platforms"], "model": settings.model.name}
