"""Answering `hermes doctor` with what only the gateway's own process can find out."""

from dataclasses import asdict

from hermes.core import Core
from profiles.wire import Json, Wire


async def install(core: Core) -> None:
    async def sandbox(wire: Wire, _: Json) -> None:
        from hermes.checkup.machine import check_sandbox
        from hermes.checkup.report import gathered

        check = check_sandbox(core.sandbox, core.household.settings)
        wire.send(findings=[asdict(each) for each in await gathered(check, core.household.redact)])

    core.socket_handlers["sandbox"] = sandbox
