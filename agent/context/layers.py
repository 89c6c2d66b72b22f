"""The prompt's layers on the person who asks, and on the folders that they may use."""

from agent.context.prompt import PromptLayer
from agent.turn import Turn
from profiles.people.identity import Role

_NAME_LENGTH = 64


async def _user(turn: Turn) -> str:
    """Not in a group, whose prompt is the same for every speaker."""
    who = turn.identity
    if turn.kind != "chat" or not who.private:
        return ""
    role = "an owner" if who.role is Role.OWNER else "a member"
    return f'You talk with "{" ".join(who.name.split())[:_NAME_LENGTH]}", {role} of this bot.'


async def _folders(turn: Turn) -> str:
    profile = turn.profile
    paths = (path for path in profile.allowed_paths if path != profile.open_folder)
    named = ", ".join(str(path.expanduser().absolute()) for path in paths)
    return f"Allowed folders, besides the workspace: {named}" if named else ""


USER = PromptLayer("user", "user", _user)
FOLDERS = PromptLayer("folders", "list of allowed folders", _folders)
