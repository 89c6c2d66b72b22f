"""What `hermes acp` asks of the gateway, beyond being a terminal client."""

from hermes.core import Core
from profiles.wire import Json, Wire


async def install(core: Core) -> None:
    async def attend(wire: Wire, request: Json) -> None:
        from adapters.acp.desk import Desk

        await Desk(core.household).attend(wire, request)

    core.socket_handlers["editor"] = attend
