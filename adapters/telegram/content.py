"""The content of a Telegram message: its words, its file, and its author."""

import mimetypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from adapters.base import Attachment, Sender
from profiles.content import Mention

Json = Mapping[str, Any]

# Each kind's usual media type. An animation carries a `document` too, so it comes before that.
_FILE_KINDS = {
    "photo": "image/jpeg",
    "voice": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
    "animation": "video/mp4",
    "document": "",
}


@dataclass(frozen=True, slots=True)
class Me:
    """The bot itself."""

    id: int
    username: str

    def is_named(self, name: str) -> bool:
        return name.lower() == self.username.lower()


@dataclass(frozen=True, slots=True)
class Words:
    """A message's text, and whether it mentions the bot."""

    text: str
    mentions_me: bool = False


def words(message: Json, me: Me | None = None) -> Words:
    """The text or caption, with hidden links spelled out and without mentions of `me`."""
    text = message.get("text") or message.get("caption") or _in_words(message)
    entities = message.get("entities") or message.get("caption_entities") or ()
    units = text.encode("utf-16-le", "surrogatepass")  # what the entities' offsets count
    mentions_me = False
    # From the end, so that a change leaves the offsets before it true.
    for entity in sorted(entities, key=lambda e: e["offset"] + e["length"], reverse=True):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        covered = units[start:end].decode("utf-16-le", "replace")
        if entity["type"] == "text_link" and entity["url"] != covered:
            units = units[:end] + f" ({entity['url']})".encode("utf-16-le") + units[end:]
        elif me and _is_mention(entity, covered, me):
            mentions_me = True
            units = units[:start] + units[end:].removeprefix(" ".encode("utf-16-le"))
    text = units.decode("utf-16-le", "replace")
    return Words(text.strip() if mentions_me else text, mentions_me)


def mentions(message: Json, me: Me) -> tuple[Mention, ...]:
    """The users whom a message mentions. Telegram gives an id only for one with no username."""
    units = (message.get("text") or message.get("caption") or "").encode("utf-16-le", "replace")
    found = []
    for entity in message.get("entities") or message.get("caption_entities") or ():
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        covered = units[start:end].decode("utf-16-le", "replace")
        if entity["type"] in ("mention", "text_mention") and not _is_mention(entity, covered, me):
            user = str(entity["user"]["id"]) if entity["type"] == "text_mention" else covered
            found.append(Mention("telegram", user, covered.removeprefix("@")))
    return tuple(found)


def attachment(message: Json) -> Attachment | None:
    kind = next((kind for kind in _FILE_KINDS if message.get(kind)), None)
    if kind is None:
        return None
    file = message[kind]
    if kind == "photo":
        file = max(file, key=lambda size: size["width"] * size["height"])
    media_type = file.get("mime_type") or _FILE_KINDS[kind]
    suffix = ".ogg" if media_type == "audio/ogg" else mimetypes.guess_extension(media_type) or ""
    return Attachment(
        ref=file["file_id"],
        name=file.get("file_name") or kind + suffix,
        media_type=media_type,
        size=file.get("file_size", 0),
        voice=kind == "voice" and "forward_origin" not in message,
    )


def author(message: Json) -> Sender:
    # Channels and anonymous administrators all share a few stand-in accounts in `from`.
    if chat := message.get("sender_chat"):
        return Sender(str(chat["id"]), name(chat), is_bot=True)
    return person(message["from"])


def person(user: Json) -> Sender:
    return Sender(str(user["id"]), name(user), user.get("is_bot", False))


def name(who: Json) -> str:
    """A person's or a chat's."""
    full_name = " ".join(filter(None, (who.get("first_name"), who.get("last_name"))))
    return who.get("title") or full_name or who.get("username") or "someone"


def origin_name(origin: Json) -> str:
    """Who first wrote a message that comes from another chat."""
    who = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat") or {}
    return origin.get("sender_user_name") or name(who)


def _is_mention(entity: Json, covered: str, me: Me) -> bool:
    if entity["type"] == "text_mention":
        return bool(entity["user"]["id"] == me.id)
    return entity["type"] == "mention" and me.is_named(covered.removeprefix("@"))


def _in_words(message: Json) -> str:
    """What is neither text nor a file, in a few words. Empty for a service message."""
    match message:
        case {"sticker": sticker}:
            return f"[sticker {sticker['emoji']}]" if "emoji" in sticker else "[sticker]"
        case {"venue": {"title": title, "address": address, "location": at}}:
            return f"[place: {title}, {address}, at {at['latitude']}, {at['longitude']}]"
        case {"location": at}:
            return f"[location: {at['latitude']}, {at['longitude']}]"
        case {"contact": contact}:
            return f"[contact: {name(contact)}, {contact['phone_number']}]"
        case {"poll": {"question": question, "options": options}}:
            return f"[poll: {question} {' / '.join(option['text'] for option in options)}]"
        case {"dice": {"emoji": emoji, "value": value}}:
            return f"[{emoji} rolled {value}]"
        case {"story": _} | {"checklist": _} | {"game": _} | {"rich_message": _}:
            return "[a kind of message that the bot cannot read]"
    return ""
