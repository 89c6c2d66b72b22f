"""The platforms and the queues."""

from adapters.control_socket import Json
from gateway import health
from hermes.console.pages.types import Query
from hermes.runtime.app import App


async def read(app: App, _: Query) -> Json:
    settings = app.ctx.settings
    report = await health.report(app.ctx, app.runner.supervisors)
    # A platform with a token has no link while a terminal or the console has opened the home.
    unlinked = {
        name: {"state": "not running" if section.bot_token else "off"}
        for name, section in settings.platforms.items()
    }
    return report | {"platforms": unlinked | report["platforms"], "model": settings.model.name}
