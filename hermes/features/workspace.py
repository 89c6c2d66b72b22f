"""The tools that work in a profile's workspace, and the files that people send into it."""

from functools import partial

from agent.tools.files import file_tools
from agent.tools.terminal import terminal_tool
from gateway.disk_watch import tell_of_stopped_command
from hermes.core import Core


async def install(core: Core) -> None:
    core.sandbox.on_disk_filled = partial(tell_of_stopped_command, core.household)
    await core.resources.enter_async_context(core.sandbox)
    core.resources.push_async_callback(core.intake.close)
    core.tools.add(terminal_tool(core.sandbox), *file_tools(core.max_workspace_bytes))
