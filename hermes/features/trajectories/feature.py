"""The list of tools and their schemas, which `hermes trajectories` and `hermes cron` ask for."""

from dataclasses import asdict

from adapters.control_socket import Json, SocketConnection
from agent.registry import ToolRegistry
from hermes.runtime.app import App
from hermes.runtime.feature import Feature


async def setup(app: App) -> Feature:
    async def tools(connection: SocketConnection, _: Json) -> None:
        connection.send(**catalogue(app.tools))

    return Feature(socket_handlers={"tools": tools})


def catalogue(registry: ToolRegistry) -> Json:
    schemas = {name: asdict(registry.schema(name)) for name in registry.names}
    return {"schemas": schemas, "common": registry.common}
