"""The web console, which is neither imported nor given a port until it is asked for."""

import asyncio

from adapters.control_socket import Json, SocketConnection
from hermes.runtime.app import App
from hermes.runtime.feature import Feature, Service
from profiles.base.errors import HermesError


async def setup(app: App) -> Feature:
    ctx, settings = app.ctx, app.ctx.settings.console
    # The link of the console that a gateway keeps up. Only a gateway runs services.
    kept_link: asyncio.Future[str | None] | None = None

    async def keep_up() -> None:
        nonlocal kept_link
        kept_link = asyncio.get_running_loop().create_future()
        if not settings.enabled:
            return kept_link.set_result(None)
        from hermes.console.server import keep_serving

        return await keep_serving(app, kept_link.set_result)

    async def serve_while_asked(connection: SocketConnection, request: Json) -> None:
        from hermes.console.server import serving

        port = request["port"]
        will_do = port in (None, settings.port or None)
        if will_do and kept_link and (link := await asyncio.shield(kept_link)):
            return connection.send(link=link, standing=True)
        try:
            async with serving(app, settings.port if port is None else port) as link:
                connection.send(link=link, alone=kept_link is None)
                await connection.receive()
        except HermesError as error:
            connection.send(error=ctx.redact(str(error)))
        return None

    return Feature(services=[Service(keep_up)], socket_handlers={"console": serve_while_asked})
