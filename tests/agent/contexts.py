"""Calling a tool's handler without an agent."""

from agent.tool import Output, ToolContext
from profiles.files import make_folder
from profiles.identity import Address, Identity, Role
from profiles.profile import Profile


def tool_context(home, name="default", role=Role.OWNER, allowed_paths=()):
    profile = Profile(name, home, tuple(allowed_paths))
    make_folder(profile.workspace)
    return ToolContext(Identity(1, "Tester", role, name, Address("test", name)), profile)


async def call(tool, context, **arguments):
    output = await tool.handler(tool.arguments(**arguments), context)
    return Output(output) if isinstance(output, str) else output
