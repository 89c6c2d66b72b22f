"""The tools of the MCP servers that the operator has configured."""

from adapters.control_socket import Json, Wire
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    servers = None
    if core.household.settings.mcp_servers:
        from agent.mcp.servers import Servers

        servers = Servers(core.household, core.tools, core.intake)
        await core.resources.enter_async_context(servers.supervised())
        core.services.append(servers.start_all)
        core.context.layers["services"] = servers.prompt
        core.toolbox.wrap(servers.searching)

    async def report(wire: Wire, _: Json) -> None:
        wire.send(servers=servers.report() if servers else {})

    core.socket_handlers["mcp"] = report
