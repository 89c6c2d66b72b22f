"""What `hermes acp` asks of the gateway, beyond being a terminal client."""

from adapters.control_socket import Json, SocketConnection
from hermes.runtime.app import App


async def install(app: App) -> None:
    async def attend(connection: SocketConnection, request: Json) -> None:
        from adapters.acp.history import EditorHistory

        await EditorHistory(app.ctx).attend(connection, request)

    app.socket_handlers["editor"] = attend
