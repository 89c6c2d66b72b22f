"""Slack's payloads as the gateway's events. Nothing here does I/O."""

import re
from collections.abc import Container, Iterator, Mapping
from decimal import Decimal
from typing import Literal

from adapters.base import Attachment, Message, Quote, Reaction, Sender
from adapters.slack.api import Bot, Json
from profiles.content import Mention
from profiles.people.identity import Address

Names = Mapping[str, str]  # of people and channels, by id

# Every other subtype is an edit, a deletion or a notice of Slack's own.
USER_MESSAGE_SUBTYPES = {None, "bot_message", "file_share", "me_message", "thread_broadcast"}
THUMBS: dict[str, Literal[-1, 1]] = {"+1": 1, "thumbsup": 1, "-1": -1, "thumbsdown": -1}
TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
MENTION = re.compile(r"<[@#](\w+)\|?>")


def timestamp(ts: str) -> Decimal:
    """A timestamp, to compare by. A float would round its last digit."""
    return Decimal(ts)


def is_direct(channel: str) -> bool:
    return channel.startswith("D")


def is_user_message(raw: Json) -> bool:
    return raw.get("subtype") in USER_MESSAGE_SUBTYPES and bool(author(raw))


def author(raw: Json) -> str:
    return str(raw.get("user") or raw.get("bot_id") or "")


def thread_of(raw: Json) -> str:
    """A thread's opening message also has a `thread_ts`, but stands in the channel."""
    thread = raw.get("thread_ts") or ""
    return "" if thread == raw.get("ts") else thread


def named_ids(raw: Json) -> set[str]:
    """The people and channels whose names it takes to read a message."""
    texts = [raw.get("text") or "", *(share.get("text") or "" for share in _shares(raw))]
    return {*MENTION.findall(" ".join(texts)), *filter(None, [raw.get("user")])}


def readable(mrkdwn: str, names: Names) -> str:
    """The text as its writer saw it."""

    def spell(token: re.Match[str]) -> str:
        target, label = token[1], token[2]
        if target[0] in "@#":
            name = target[0] + (label or names.get(target[1:], target[1:]))
            return f"{name} (slack:{target[1:]})" if target[0] == "#" else name  # a target
        if target[0] == "!":
            return label or "@" + target[1:]
        if label and target.partition(":")[2].removeprefix("//") == label:
            return label  # Slack made a link of a bare host name or mail address
        return f"{label} ({target})" if label and label != target else target

    text = TOKEN.sub(spell, mrkdwn)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def message(
    channel: str, raw: Json, bot: Bot, names: Names, commands: Container[str]
) -> Message | None:
    if not is_user_message(raw) or bot.wrote(raw):
        return None
    own_mention = rf"<@{bot.user}(?:\|[^<>]*)?>[:,]? ?"
    mrkdwn, mentions = re.subn(own_mention, "", raw.get("text") or "")
    text = readable(mrkdwn, names).strip()
    command = _command(text[1:], commands) if text.startswith("!") else None
    thread = thread_of(raw)
    parent = raw.get("parent_user_id") or (raw.get("root") or {}).get("user")
    return Message(
        key=f"{channel}:{raw['ts']}",
        id=raw["ts"],
        address=Address("slack", channel, thread),
        sender=_sender(raw, names),
        text=command or text,
        at=float(raw["ts"]),
        private=is_direct(channel),
        addressed=bool(mentions or command or (thread and parent == bot.user)),
        in_thread=bool(thread),
        chat_title=names.get(channel, ""),
        quote=_shared(raw, names),
        mentions=tuple(
            Mention("slack", target[1:], label or names.get(target[1:], target[1:]))
            for target, label in TOKEN.findall(mrkdwn)
            if target[0] == "@"
        ),
        attachments=tuple(_attachment(file, author(raw)) for file in raw.get("files") or ()),
    )


def slash_command(
    body: Json, channel: str, names: Names, commands: Container[str], now: float
) -> Message:
    text = readable(body.get("text") or "", names).strip() or "help"
    text = _command(text.lstrip("/!"), commands) or text
    return _request(body, Address("slack", channel), body["user_id"], text, names, now)


def press(body: Json, names: Names, now: float) -> Message:
    address = Address("slack", body["channel"]["id"], thread_of(body.get("message", {})))
    return _request(body, address, body["user"]["id"], body["actions"][0]["value"], names, now)


def reaction(event: Json, bot: Bot) -> Reaction | None:
    """A thumb on one of the bot's messages."""
    thumb = THUMBS.get(event["reaction"].partition("::")[0])
    item, user = event["item"], event["user"]
    if not thumb or item["type"] != "message" or event.get("item_user", bot.user) != bot.user:
        return None
    return Reaction(
        chat=item["channel"],
        message_id=item["ts"],
        sender=Sender(user, user),
        thumb=thumb,
        removed=event["type"] != "reaction_added",
    )


def quote(raw: Json, names: Names) -> Quote:
    """An earlier message, with whatever it shared or carried."""
    # For a message in blocks, `text` may be only a summary.
    blocks = [block["text"] for block in raw.get("blocks") or () if block["type"] == "markdown"]
    lines = [readable("\n".join(blocks) or raw.get("text") or "", names)]
    if shared := _shared(raw, names):
        lines.append(f"{shared.author}: {shared.text}")
    lines += [f"[file: {_attachment(file, author(raw)).name}]" for file in raw.get("files") or ()]
    return Quote(_sender(raw, names).name, "\n".join(filter(None, lines)))


def _command(text: str, commands: Container[str]) -> str | None:
    name = re.split(r"\s", text, maxsplit=1)[0]
    return f"/{name.lower()}{text[len(name) :]}" if name.lower() in commands else None


def _request(
    body: Json, address: Address, user: str, text: str, names: Names, now: float
) -> Message:
    return Message(
        key=f"{address.chat}:{body['trigger_id']}",
        id="",
        address=address,
        sender=Sender(user, names.get(user, user)),
        text=text,
        at=now,
        private=is_direct(address.chat),
        addressed=True,
        in_thread=bool(address.thread),
        chat_title=names.get(address.chat, ""),
    )


def _sender(raw: Json, names: Names) -> Sender:
    who = author(raw)
    name = (
        names.get(who) or raw.get("username") or (raw.get("bot_profile") or {}).get("name") or who
    )
    return Sender(who, name, is_bot=bool(raw.get("bot_id")) or who == "USLACKBOT")


def _shares(raw: Json) -> Iterator[Json]:
    """Forwarded messages. Other attachments are link previews."""
    return (a for a in raw.get("attachments") or () if a.get("is_share") or a.get("is_msg_unfurl"))


def _shared(raw: Json, names: Names) -> Quote | None:
    quotes = [
        Quote(share.get("author_name") or "someone", readable(share.get("text") or "", names))
        for share in _shares(raw)
    ]
    if len(quotes) > 1:
        return Quote("several people", "\n".join(f"{q.author}: {q.text}" for q in quotes))
    return quotes[0] if quotes else None


def _attachment(file: Json, sender: str) -> Attachment:
    voice = file.get("subtype") == "slack_audio"
    media_type = file.get("mimetype") or ""
    return Attachment(
        ref=file["id"],
        name=file.get("name") or file.get("title") or file["id"],
        media_type=media_type.replace("video/", "audio/") if voice else media_type,
        size=file.get("size") or 0,
        voice=voice and file.get("user", sender) == sender,
    )
