"""Answering `hermes doctor` with what only the gateway's own process can find out."""

from dataclasses import asdict

from adapters.control_socket import Json, Wire
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    async def sandbox(wire: Wire, _: Json) -> None:
        from hermes.ops.doctor.checks import check_sandbox
        from hermes.ops.doctor.report import gathered

        check = check_sandbox(core.sandbox, core.household.settings)
        wire.send(findings=[asdict(each) for each in await gathered(check, core.household.redact)])

    core.socket_handlers["sandbox"] = sandbox
