"""The readers of a conversation. The `:read` scopes that the backfill needs are enough."""

import contextlib
from collections.abc import AsyncIterator, Iterator

from adapters.slack.api import Api
from adapters.slack.errors import Refused
from profiles.people.audiences import EVERYONE, ChatGone
from profiles.people.chats import KnownChat
from profiles.people.identity import Address


async def is_member(api: Api, chat: str, user: str) -> bool:
    async for member in _members(api, chat):
        if member == user:
            return True
    return False


async def readers(api: Api, chat: str) -> set[str]:
    with _raising_if_gone():
        channel = (await api.call("conversations.info", channel=chat))["channel"]
    teams = {*channel.get("connected_team_ids", ()), *channel.get("shared_team_ids", ())}
    found = teams - {(await api.bot()).team}
    if channel.get("is_mpim"):
        found |= {member async for member in _members(api, chat)}
    elif not channel.get("is_private"):
        found.add(EVERYONE)
    # The other side's id is not always given.
    return found | {kind for kind in ("is_ext_shared", "is_org_shared") if channel.get(kind)}


async def group_chats(api: Api, user: str) -> list[KnownChat]:
    shared = await _conversations(api, None)
    if user:  # their list also has the public channels that the bot is not in
        theirs = await _conversations(api, user)
        shared = {chat: name for chat, name in shared.items() if chat in theirs}
    return [KnownChat(Address("slack", chat), False, name) for chat, name in shared.items()]


async def _conversations(api: Api, user: str | None) -> dict[str, str]:
    kinds = "public_channel,private_channel,mpim"
    listed = api.pages(
        "users.conversations", "channels", user=user, types=kinds, exclude_archived=True
    )
    return {channel["id"]: channel.get("name", "") async for channel in listed}


async def _members(api: Api, chat: str) -> AsyncIterator[str]:
    with _raising_if_gone():
        async for member in api.pages("conversations.members", "members", channel=chat):
            yield str(member)


@contextlib.contextmanager
def _raising_if_gone() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.code == "channel_not_found":
            raise ChatGone(str(error)) from None
        raise
