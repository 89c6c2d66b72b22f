"""The tools of the MCP servers that the operator has configured."""

from adapters.control_socket import Json, SocketConnection
from hermes.runtime.app import App


async def install(app: App) -> None:
    servers = None
    if app.ctx.settings.mcp_servers:
        from agent.mcp.servers import ServerPool

        servers = ServerPool(app.ctx, app.tools, app.attachment_reader)
        await app.resources.enter_async_context(servers.supervised())
        app.services.append(servers.start_all)
        app.context.layers["services"] = servers.prompt
        app.tool_executor.wrap(servers.searching)

    async def report(connection: SocketConnection, _: Json) -> None:
        connection.send(servers=servers.report() if servers else {})

    app.socket_handlers["mcp"] = report
