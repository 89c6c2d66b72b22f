"""Long work: the window's commands, the plan, and delegation."""

from agent.tools.delegation import Delegation
from agent.tools.plan import todo_tool
from gateway.commands.context import ContextCommands
from hermes.runtime.app import Core


async def install(core: Core) -> None:
    delegation = Delegation(core.household, core.agent)
    core.agent.close_children = delegation.close_children
    if core.household.settings.cluster.redis_url:
        core.services.append(delegation.keep_closing_orphans)
    else:
        await delegation.close_interrupted()
    core.tools.add(todo_tool(core.context, core.tools), delegation.tool())
    core.commands.add(*ContextCommands(core.context, core.gate, core.tools).commands())
