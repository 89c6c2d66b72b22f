"""Telegram's updates as the gateway's events. No I/O."""

import re
from collections.abc import Container
from typing import Literal

from adapters.base import ChatJoined, ChatMoved, Inbound, Message, Quote, Reaction
from adapters.telegram import content
from adapters.telegram.content import Json, Me
from profiles.people.identity import Address

GENERAL_TOPIC = "1"  # as links show it; Telegram refuses it as a thread id
UPDATE_KINDS = ("message", "callback_query", "message_reaction", "my_chat_member")

_COMMAND = re.compile(r"/(?P<name>\w+)(?:@(?P<bot>\w+))?(?=\s|$)")


def decode(update: Json, me: Me, commands: Container[str], now: float) -> Inbound | None:
    """None for what needs no answer, such as an edit or someone joining."""
    match update:
        # One comes in each of the two chats, in either order.
        case {"message": {"chat": {"id": old}, "migrate_to_chat_id": new}}:
            return ChatMoved(str(old), str(new))
        case {"message": {"chat": {"id": new}, "migrate_from_chat_id": old}}:
            return ChatMoved(str(old), str(new))
        case {
            "my_chat_member": {
                "chat": {"type": "group" | "supergroup"} as chat,
                "from": {"id": user},
                "new_chat_member": {"status": "member" | "administrator" | "restricted"},
            }
        }:
            return ChatJoined(str(chat["id"]), chat["title"], str(user))
        case {"message": message}:
            return _message(message, me, commands)
        case {"callback_query": {"message": _, "data": _} as press}:
            return _press(press, me, now)
        case {"message_reaction": {"user": _} as reaction}:
            return _reaction(reaction)
    return None


def _message(message: Json, me: Me, commands: Container[str]) -> Message | None:
    words, file = content.words(message, me), content.attachment(message)
    sender = content.author(message)
    if sender.id == str(me.id) or not (words.text or words.mentions_me or file):
        return None
    quote: Quote | None
    if origin := message.get("forward_origin"):
        # Someone else's words: a command or a mention in them is not the sender's.
        text, addressed = "[forwarded message]", False
        quote = Quote(content.origin_name(origin), _quoted_text(message))
    else:
        replied = _replied_to(message)
        text, quote = words.text, _quote(message, replied)
        addressed = words.mentions_me or replied.get("from", {}).get("id") == me.id
        if command := _COMMAND.match(text):
            if not command["bot"]:
                addressed = addressed or command["name"].lower() in commands
            elif addressed := me.is_named(command["bot"]):
                text = f"/{command['name']}{text[command.end() :]}"
    chat = message["chat"]
    return Message(
        # Another bot numbers its messages with the same person from one again.
        key=f"{me.id}:{chat['id']}:{message['message_id']}",
        id=str(message["message_id"]),
        address=_address(message),
        sender=sender,
        text=text,
        at=message["date"],
        private=chat["type"] == "private",
        addressed=addressed,
        chat_title=chat.get("title", ""),
        quote=quote,
        replies_to="" if origin else str(_replied_to(message).get("message_id", "")),
        mentions=() if origin else content.mentions(message, me),
        attachments=(file,) if file else (),
        album=message.get("media_group_id", ""),
    )


def _address(message: Json) -> Address:
    # Chains of replies have a thread id too, even in General, and sending to it is refused.
    topic = message.get("message_thread_id", "") if message.get("is_topic_message") else ""
    thread = "" if str(topic) == GENERAL_TOPIC else str(topic)
    return Address("telegram", str(message["chat"]["id"]), thread)


def _replied_to(message: Json) -> Json:
    replied: Json = message.get("reply_to_message", {})
    # Whatever in a topic replies to nothing else is shown as a reply to the topic's opening.
    opens_topic = str(replied.get("message_id")) == _address(message).thread
    return {} if opens_topic or "forum_topic_created" in replied else replied


def _quote(message: Json, replied: Json) -> Quote | None:
    selection = message.get("quote")
    if replied:
        origin = replied.get("forward_origin")
        author = content.origin_name(origin) if origin else content.author(replied).name
    elif selection:
        author = content.origin_name(message.get("external_reply", {}).get("origin", {}))
    else:
        return None
    text = _quoted_text(selection or replied)
    return Quote(author, text) if text else None


def _quoted_text(message: Json) -> str:
    file = content.attachment(message)
    return content.words(message).text or (f"[{file.name}]" if file else "")


def _press(press: Json, me: Me, now: float) -> Message:
    chat = press["message"]["chat"]
    return Message(
        key=f"{me.id}:press:{press['id']}",
        id="",
        address=_address(press["message"]),
        sender=content.person(press["from"]),
        text=press["data"],
        at=now,
        private=chat["type"] == "private",
        addressed=True,
        chat_title=chat.get("title", ""),
    )


def _reaction(reaction: Json) -> Reaction | None:
    thumb = _thumb(reaction["new_reaction"])
    if thumb == _thumb(reaction["old_reaction"]):
        return None
    return Reaction(
        chat=str(reaction["chat"]["id"]),
        message_id=str(reaction["message_id"]),
        sender=content.person(reaction["user"]),
        thumb=thumb,
    )


def _thumb(reactions: list[Json]) -> Literal[-1, 0, 1]:
    emoji = {reaction.get("emoji") for reaction in reactions}
    return -1 if "👎" in emoji else 1 if "👍" in emoji else 0
