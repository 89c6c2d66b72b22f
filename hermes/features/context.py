"""Long work: the window's commands, the plan, and delegation."""

from agent.tools.delegation import Delegation
from agent.tools.plan import todo_tool
from gateway.commands.context import ContextCommands
from hermes.runtime.app import App


async def install(app: App) -> None:
    delegation = Delegation(app.ctx, app.agent)
    app.agent.close_children = delegation.close_children
    if app.ctx.settings.cluster.redis_url:
        app.services.append(delegation.keep_closing_orphans)
    else:
        await delegation.close_interrupted()
    app.tools.add(todo_tool(app.context, app.tools), delegation.tool())
    app.commands.add(*ContextCommands(app.context, app.meter, app.tools).commands())
