"""The web console, which is neither imported nor given a port until it is asked for."""

import asyncio

from adapters.control_socket import Json, SocketConnection
from hermes.runtime.app import App
from profiles.base.errors import HermesError


async def install(app: App) -> None:
    ctx, settings = app.ctx, app.ctx.settings.console
    # The link of the console that a gateway keeps up. Only a gateway runs services.
    standing: asyncio.Future[str | None] | None = None

    async def keep_up() -> None:
        nonlocal standing
        standing = asyncio.get_running_loop().create_future()
        if not settings.enabled:
            return standing.set_result(None)
        from hermes.console.server import keep_serving

        return await keep_serving(app, standing.set_result)

    async def serve_while_asked(connection: SocketConnection, request: Json) -> None:
        from hermes.console.server import serving

        port = request["port"]
        will_do = port in (None, settings.port or None)
        if will_do and standing and (link := await asyncio.shield(standing)):
            return connection.send(link=link, standing=True)
        try:
            async with serving(app, settings.port if port is None else port) as link:
                connection.send(link=link, alone=standing is None)
                await connection.receive()
        except HermesError as error:
            connection.send(error=ctx.redact(str(error)))
        return None

    app.socket_handlers["console"] = serve_while_asked
    app.services.append(keep_up)
