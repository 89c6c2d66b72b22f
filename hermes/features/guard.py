"""The guard in front of every tool, and the commands that answer it."""

from agent.safety.guard import Guard
from gateway.commands.approvals import ApprovalCommands
from hermes.runtime.app import App


async def install(app: App) -> None:
    app.tool_executor.wrap(Guard(app.ctx, app.sandbox, app.meter, app.egress))
    app.commands.add(*ApprovalCommands(app.ctx).commands())
