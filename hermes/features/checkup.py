"""Answering `hermes doctor` with what only the gateway's own process can find out."""

from dataclasses import asdict

from adapters.control_socket import Json, SocketConnection
from hermes.runtime.app import App


async def install(app: App) -> None:
    async def sandbox(connection: SocketConnection, _: Json) -> None:
        from hermes.ops.doctor.checks import check_sandbox
        from hermes.ops.doctor.report import gathered

        check = check_sandbox(app.sandbox, app.ctx.settings)
        connection.send(findings=[asdict(each) for each in await gathered(check, app.ctx.redact)])

    app.socket_handlers["sandbox"] = sandbox
