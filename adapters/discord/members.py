"""The readers of a channel or a thread. None of these routes needs the Server Members intent."""

from discord import Permissions

from adapters.discord.api import Api
from adapters.discord.decode import PRIVATE_THREAD, THREADS, Json, channel_of
from adapters.discord.errors import Refused
from profiles.people.audiences import EVERYONE, ChatGone
from profiles.people.chats import KnownChat
from profiles.people.identity import Address

TEXT_CHANNELS = (0, 5)  # plain ones, and announcements


async def is_member(api: Api, address: Address, user: str) -> bool:
    return (await _rights(api, address, user)).view_channel


async def may_read_history(api: Api, address: Address, user: str) -> bool:
    """A thread's id could name any channel, so the chat is checked by itself too."""
    for place in {address, Address(address.platform, address.chat)}:
        rights = await _rights(api, place, user)
        if not (rights.view_channel and rights.read_message_history):
            return False
    return True


async def _rights(api: Api, address: Address, user: str) -> Permissions:
    place = channel = await _channel(api, channel_of(address))
    if place["type"] in THREADS:
        channel = await _channel(api, place["parent_id"])
    if not (server := channel.get("guild_id")):
        is_theirs = any(each["id"] == user for each in channel.get("recipients", ()))
        return Permissions(view_channel=is_theirs)
    member = await _found(api, "/guilds/{guild_id}/members/{id}", guild_id=server, id=user)
    if member is None:
        return Permissions.none()
    guild = await api.call("GET", "/guilds/{guild_id}", guild_id=server)
    rights = permissions(guild, channel, user, member["roles"])
    if not rights.view_channel or place["type"] != PRIVATE_THREAD or rights.manage_threads:
        return rights
    path = "/channels/{channel_id}/thread-members/{id}"
    is_in = await _found(api, path, channel_id=place["id"], id=user) is not None
    return rights if is_in else Permissions.none()


async def readers(api: Api, chat: str) -> set[str]:
    """The client's Private Channel switch denies View Channel to @everyone."""
    channel = await _channel(api, chat)
    seen = _overwritten(Permissions.all().value, channel, {channel.get("guild_id", "")})
    return {EVERYONE} if Permissions(seen).view_channel else set()


async def group_chats(api: Api, user: str) -> list[KnownChat]:
    users = [*filter(None, [user]), await api.bot_id()]
    servers = await api.call("GET", "/users/@me/guilds")
    return [chat for each in servers for chat in await _seen_by_all(api, each["id"], users)]


async def _seen_by_all(api: Api, server: str, users: list[str]) -> list[KnownChat]:
    roles = {}
    for user in users:
        member = await _found(api, "/guilds/{guild_id}/members/{id}", guild_id=server, id=user)
        if member is None:
            return []
        roles[user] = member["roles"]
    guild = await api.call("GET", "/guilds/{guild_id}", guild_id=server)
    return [
        KnownChat(Address("discord", channel["id"]), False, channel["name"], guild["name"])
        for channel in await api.call("GET", "/guilds/{guild_id}/channels", guild_id=server)
        if channel["type"] in TEXT_CHANNELS
        and all(permissions(guild, channel, user, roles[user]).view_channel for user in users)
    ]


async def is_private_thread(api: Api, address: Address) -> bool:
    """One that was deleted, or that the bot may not see, may have been."""
    try:
        thread = await api.call("GET", "/channels/{channel_id}", channel_id=address.thread)
    except Refused:
        return True
    return bool(thread["type"] == PRIVATE_THREAD)


def permissions(guild: Json, channel: Json, user: str, roles: list[str]) -> Permissions:
    """In Discord's order. The role @everyone has the server's id."""
    granted = 0
    for role in guild["roles"]:
        if role["id"] in (guild["id"], *roles):
            granted |= int(role["permissions"])
    if user == guild["owner_id"] or Permissions(granted).administrator:
        return Permissions.all()
    for ids in ({guild["id"]}, set(roles), {user}):
        granted = _overwritten(granted, channel, ids)
    return Permissions(granted)


def _overwritten(granted: int, channel: Json, ids: set[str]) -> int:
    overwrites = [each for each in channel.get("permission_overwrites", ()) if each["id"] in ids]
    for each in overwrites:
        granted &= ~int(each["deny"])
    for each in overwrites:
        granted |= int(each["allow"])
    return granted


async def _channel(api: Api, channel: str) -> Json:
    try:
        found: Json = await api.call("GET", "/channels/{channel_id}", channel_id=channel)
    except Refused as error:
        raise ChatGone(str(error)) from None
    return found


async def _found(api: Api, path: str, **ids: str) -> Json | None:
    try:
        found: Json = await api.call("GET", path, query=None, file=None, **ids)
    except Refused as error:
        if error.status != 404:
            raise
        return None
    return found
