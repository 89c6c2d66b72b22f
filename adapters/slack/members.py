"""Who can read a conversation. The `:read` scopes that catching up needs are enough."""

from collections.abc import AsyncIterator

from adapters.slack.api import Api
from profiles.audiences import EVERYONE


async def is_member(api: Api, chat: str, user: str) -> bool:
    async for member in _members(api, chat):
        if member == user:
            return True
    return False


async def readers(api: Api, chat: str) -> set[str]:
    channel = (await api.call("conversations.info", channel=chat))["channel"]
    teams = {*channel.get("connected_team_ids", ()), *channel.get("shared_team_ids", ())}
    found = teams - {(await api.bot()).team}
    if channel.get("is_mpim"):
        found |= {member async for member in _members(api, chat)}
    elif not channel.get("is_private"):
        found.add(EVERYONE)
    # The other side's id is not always given.
    return found | {kind for kind in ("is_ext_shared", "is_org_shared") if channel.get(kind)}


async def _members(api: Api, chat: str) -> AsyncIterator[str]:
    async for member in api.pages("conversations.members", "members", channel=chat):
        yield str(member)
