"""A tool's context, for calling its handler without an agent."""

from agent.tool import Output, ToolContext
from agent.turn import IterationBudget, Turn
from profiles.base.files import make_folder
from profiles.people.identity import Address, Identity, Role
from profiles.profile import Profile


def tool_context(home, name="default", role=Role.OWNER, allowed_paths=()):
    profile = Profile(name, home, tuple(allowed_paths))
    make_folder(profile.workspace)
    turn = Turn(
        key="test:1",
        kind="chat",
        identity=Identity(name, "Tester", role, name, Address("test", name)),
        profile=profile,
        started_at=0,
        iterations=IterationBudget(90),
    )
    return ToolContext(turn)


async def call(tool, context, **arguments):
    output = await tool.handler(tool.arguments(**arguments), context)
    return Output(output) if isinstance(output, str) else output
