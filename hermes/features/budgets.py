"""/usage. The budgets themselves are part of the model's gate."""

from gateway.commands.usage import usage_command
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    core.commands.add(usage_command(core.gate.treasurer))
