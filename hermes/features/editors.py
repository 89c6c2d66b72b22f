"""What `hermes acp` asks of the gateway, beyond being a terminal client."""

from adapters.control_socket import Json, Wire
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    async def attend(wire: Wire, request: Json) -> None:
        from adapters.acp.history import Desk

        await Desk(core.household).attend(wire, request)

    core.socket_handlers["editor"] = attend
