"""A channel's messages of a period. To Discord each thread is a channel of its own."""

from adapters.discord import members
from adapters.discord.api import PAGE, Api
from adapters.discord.decode import (
    PRIVATE_THREAD,
    USER_MESSAGE_TYPES,
    Decoder,
    Json,
    id_at,
    time_of,
)
from agent.history.channel import MAX_THREADS, ChannelHistory, ChannelMessage
from profiles.base.errors import HermesError
from profiles.people.identity import Address

FORUMS = (15, 16)


async def read(
    api: Api, address: Address, since: float, until: float, limit: int
) -> ChannelHistory:
    bot, first, end = await api.bot_id(), id_at(since), id_at(until)
    if not await members.may_read_history(api, address, bot):  # Discord would list nothing
        raise HermesError(
            "The bot may not read that channel's history. "
            "Give it View Channel and Read Message History there."
        )
    channel = await api.call("GET", "/channels/{channel_id}", channel_id=address.chat)
    # A forum has nothing but its threads.
    found = (
        [] if channel["type"] in FORUMS else await _between(api, address.chat, first, end, limit)
    )
    active = await api.call(
        "GET", "/guilds/{guild_id}/threads/active", guild_id=channel["guild_id"]
    )
    public = [
        thread["id"]
        for thread in (*(data["thread"] for data in found if "thread" in data), *active["threads"])
        if thread["parent_id"] == address.chat
        and thread["type"] != PRIVATE_THREAD
        and int(thread["id"]) < end
        and int(thread.get("last_message_id") or 0) >= first
    ]
    threads = list(dict.fromkeys([*filter(None, [address.thread]), *public]))
    for thread in threads[:MAX_THREADS]:
        found += await _between(api, thread, first, end, limit)
    decoder = Decoder(bot)
    messages = [_message(decoder, data, address.chat) for data in found]
    return ChannelHistory(messages, has_all_threads=len(threads) <= MAX_THREADS)


async def _between(api: Api, channel: str, first: int, end: int, limit: int) -> list[Json]:
    found: list[Json] = []
    while len(found) < limit and end > first:
        page = await api.page(channel, before=end, limit=PAGE)
        found += [
            data
            for data in page
            if int(data["id"]) >= first and data.get("type", 0) in USER_MESSAGE_TYPES
        ]
        end = int(page[0]["id"]) if len(page) == PAGE else first
    return found


def _message(decoder: Decoder, data: Json, chat: str) -> ChannelMessage:
    quote, thread = decoder.quote(data), "" if data["channel_id"] == chat else data["channel_id"]
    return ChannelMessage(data["id"], time_of(data["id"]), quote.author, quote.text, thread)
