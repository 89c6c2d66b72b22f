"""The readers of a group, which are the same in all its topics."""

import contextlib
from collections.abc import Sequence
from typing import Any

from telegram.error import ChatMigrated, TelegramError

from adapters.base import Rejected, RetryLater, Unavailable
from adapters.telegram import content
from adapters.telegram.api import Api
from adapters.telegram.errors import says, send_failure
from profiles.base.errors import HermesError
from profiles.people.audiences import EVERYONE, ChatGone

_NOT_THERE = ("user not found", "member not found", "participant_id_invalid", "not_participant")


async def is_member(api: Api, chat: str, user: str) -> bool:
    member = await _ask(api, "getChatMember", chat, user_id=user)
    present = member.get("status") in ("creator", "administrator", "member")
    return present or bool(member.get("is_member"))  # which only a restricted one has


async def names(api: Api, user: str, groups: Sequence[str]) -> list[str]:
    """Telegram names a user who has not written only as a member of some group."""
    for chat in groups:
        with contextlib.suppress(ChatGone):
            if who := (await _ask(api, "getChatMember", chat, user_id=user)).get("user"):
                return [content.name(who), who.get("username", "")]
    return []


async def readers(api: Api, chat: str) -> set[str]:
    """A group with a username is open to all, and one with a linked channel to its subscribers."""
    group = await _ask(api, "getChat", chat)
    public = group.get("username") or group.get("active_usernames") or group.get("location")
    linked = [str(group["linked_chat_id"])] if group.get("linked_chat_id") else []
    return {*linked, *([EVERYONE] if public else [])}


async def _ask(api: Api, method: str, chat: str, **arguments: str) -> dict[str, Any]:
    try:
        answer = await api.call(method, {"chat_id": chat, **arguments})
    except ChatMigrated as moved:
        return await _ask(api, method, str(moved.new_chat_id), **arguments)
    except TelegramError as error:
        if says(error, *_NOT_THERE):
            return {}
        failure = send_failure(error, api.redact)
        if isinstance(failure, Rejected) and failure.chat_gone:
            raise ChatGone(failure.reason) from None
        if isinstance(failure, Rejected):
            raise HermesError(
                f"Telegram says: {failure.reason}. Make the bot an administrator of the group."
            ) from None
        after = failure.after if isinstance(failure, RetryLater) else None
        raise Unavailable(failure.reason, after) from None
    return answer if isinstance(answer, dict) else {}
