"""Checks of the bot, without polling, which would take messages from a running gateway."""

from collections.abc import AsyncIterator

from telegram.error import TelegramError

from adapters.base import Finding
from adapters.telegram.api import Api
from adapters.telegram.errors import listen_failure
from profiles.settings.platforms import TelegramSettings

_WEBHOOK = (
    "The bot has a webhook, so another program gets its messages, and the gateway removes that "
    "when it starts. If the program matters, ask @BotFather for a second bot."
)
_PRIVACY = (
    "In privacy mode the bot misses most messages in groups, unless it is an administrator "
    "there. Send /setprivacy to @BotFather, choose Disable, and add the bot to its groups again."
)


async def check(api: Api, settings: TelegramSettings) -> AsyncIterator[Finding]:
    try:
        match await api.call("getMe"):
            case {"username": str(username)} as me:
                yield Finding("ok", f"The bot is @{username}: https://t.me/{username}")
            case _:
                raise TelegramError("Invalid server response")
        in_groups = any(
            chat.startswith("-") for chat in (*settings.allowed_groups, *settings.channels)
        )
        if in_groups and not me.get("can_read_all_group_messages"):
            yield Finding("warning", _PRIVACY)
        match await api.call("getWebhookInfo"):
            case {"url": url} if url:
                yield Finding("warning", _WEBHOOK)
    except TelegramError as error:
        raise listen_failure(error, api.redact) from None
