"""The everyday commands, the tools that speak in the chat, and the socket's questions."""

from adapters.control_socket import Json, SocketConnection
from agent.history.erasure import keep_flushing
from agent.tools.chat import CLARIFY, send_file_tool
from agent.tools.discovery import find_tools_tool
from gateway import health
from gateway.commands.basics import Basics
from gateway.commands.sessions import Sessions
from hermes.runtime.app import App
from profiles.store.database import StoreError


async def install(app: App) -> None:
    ctx, supervisors = app.ctx, app.runner.supervisors
    app.commands.add(*Basics(ctx, app.commands, app.meter, supervisors).commands())
    app.commands.add(*Sessions(ctx).commands())
    app.chores.append(lambda: keep_flushing(ctx.db))
    limits = {
        name: supervisor.platform.capabilities.max_upload_bytes
        for name, supervisor in supervisors.items()
    }
    app.tools.add(CLARIFY, send_file_tool(ctx, limits), find_tools_tool(app.tools))

    async def status(connection: SocketConnection, _: Json) -> None:
        try:
            connection.send(**await health.report(ctx, supervisors))
        except StoreError as error:
            connection.send(error=ctx.redact(str(error)))

    async def signal(connection: SocketConnection, request: Json) -> None:
        for topic in request["topics"]:
            ctx.db.signals.send(topic)
        connection.send(platforms=list(supervisors))

    app.socket_handlers |= {"status": status, "signal": signal}
