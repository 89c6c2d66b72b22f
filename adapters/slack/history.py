"""A channel's messages of a period. Slack lists the replies of each thread apart."""

from adapters.slack import decode
from adapters.slack.api import Api, Json, next_cursor
from adapters.slack.directory import Directory
from agent.history.channel import MAX_THREADS, ChannelHistory, ChannelMessage
from profiles.people.identity import Address


async def read(
    api: Api, directory: Directory, address: Address, since: float, until: float, limit: int
) -> ChannelHistory:
    chat, bounds = address.chat, {"oldest": f"{since:.6f}", "latest": f"{until:.6f}"}
    found: list[Json] = []
    async for raw in api.pages("conversations.history", "messages", channel=chat, **bounds):
        if decode.is_user_message(raw):
            found.append(raw)
        if len(found) >= limit:
            break
    # A thread that began before the period can have replies in it.
    before = await api.call(
        "conversations.history", channel=chat, latest=bounds["oldest"], limit=100
    )
    active = (
        r["ts"] for r in (*found, *before["messages"]) if float(r.get("latest_reply", 0)) > since
    )
    threads = list(dict.fromkeys([*filter(None, [address.thread]), *active]))
    has_all = len(threads) <= MAX_THREADS
    for thread in threads[:MAX_THREADS]:
        page = await api.call(
            "conversations.replies", channel=chat, ts=thread, limit=limit, **bounds
        )
        has_all &= not next_cursor(page)
        found += [raw for raw in page["messages"] if since <= float(raw["ts"]) < until]
    messages = {raw["ts"]: raw for raw in found if decode.is_user_message(raw)}
    names = await directory.names({key for r in messages.values() for key in decode.named_ids(r)})
    return ChannelHistory([_message(raw, names) for raw in messages.values()], has_all)


def _message(raw: Json, names: decode.Names) -> ChannelMessage:
    quote, ts = decode.quote(raw, names), raw["ts"]
    return ChannelMessage(ts, float(ts), quote.author, quote.text, decode.thread_of(raw))
