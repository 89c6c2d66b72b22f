"""Telling `hermes trajectories` and `hermes cron` which tools there are, and their signatures."""

from dataclasses import asdict

from adapters.control_socket import Json, Wire
from agent.registry import ToolRegistry
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    async def tools(wire: Wire, _: Json) -> None:
        wire.send(**catalogue(core.tools))

    core.socket_handlers["tools"] = tools


def catalogue(registry: ToolRegistry) -> Json:
    schemas = {name: asdict(registry.schema(name)) for name in registry.names}
    return {"schemas": schemas, "common": registry.common}
