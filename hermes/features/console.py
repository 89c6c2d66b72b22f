"""The web console, which is neither imported nor given a port until it is asked for."""

from hermes.core import Core
from profiles.errors import HermesError
from profiles.wire import Json, Wire


async def install(core: Core) -> None:
    household, settings = core.household, core.household.settings.console
    standing: list[str] = []  # the link of the console that the gateway keeps up

    async def keep_up() -> None:
        from hermes.console.server import keep_serving

        await keep_serving(core, standing.append)

    async def serve_while_asked(wire: Wire, request: Json) -> None:
        from hermes.console.server import serving

        port = request["port"]
        if standing and port in (None, settings.port or None):
            return wire.send(link=standing[0], standing=True)
        try:
            async with serving(core, settings.port if port is None else port) as link:
                wire.send(link=link, standing=False)
                await wire.receive()
        except HermesError as error:
            wire.send(error=household.redact(str(error)))
        return None

    core.socket_handlers["console"] = serve_while_asked
    if settings.enabled:
        core.services.append(keep_up)
