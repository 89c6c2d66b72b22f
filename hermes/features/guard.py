"""The guard in front of every tool, and the commands that answer it."""

from agent.safety.guard import Guard
from gateway.commands.approvals import ApprovalCommands
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    core.toolbox.wrap(Guard(core.household, core.sandbox, core.gate, core.egress))
    core.commands.add(*ApprovalCommands(core.household).commands())
