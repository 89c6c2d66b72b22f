"""Checks of the app, without opening a socket, which would take a share of its messages."""

from collections.abc import AsyncIterator

from adapters.base import Finding
from adapters.slack.api import Api
from adapters.slack.errors import MissingScope

_VITAL = {"chat:write", "im:history"}


async def check(api: Api) -> AsyncIterator[Finding]:
    bot = await api.sign_in()
    link = f"https://slack.com/app_redirect?team={bot.team}&channel={bot.user}"
    yield Finding("ok", f"The bot token works. Its chat: {link}")
    for scope in bot.missing_scopes:
        yield Finding("fault" if scope in _VITAL else "warning", str(MissingScope(scope)))
    await api.socket_url()
    yield Finding("ok", "The app token works.")
