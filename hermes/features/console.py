"""The web console, which is neither imported nor given a port until it is asked for."""

import asyncio

from hermes.core import Core
from profiles.errors import HermesError
from profiles.wire import Json, Wire


async def install(core: Core) -> None:
    household, settings = core.household, core.household.settings.console
    standing: asyncio.Future[str | None] | None = None  # the link, if the gateway keeps one up

    async def keep_up() -> None:
        from hermes.console.server import keep_serving

        nonlocal standing
        standing = asyncio.get_running_loop().create_future()
        await keep_serving(core, standing.set_result)

    async def serve_while_asked(wire: Wire, request: Json) -> None:
        from hermes.console.server import serving

        port = request["port"]
        will_do = port in (None, settings.port or None)
        if will_do and standing and (link := await asyncio.shield(standing)):
            return wire.send(link=link, standing=True)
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
