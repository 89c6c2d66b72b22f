"""/usage. The budgets themselves are part of the model's gate."""

from gateway.commands.usage import usage_command
from hermes.runtime.app import App


async def install(app: App) -> None:
    app.commands.add(usage_command(app.meter.budgets))
