"""Checks of the bot, over HTTP alone, since every connection to the socket spends a login."""

from collections.abc import AsyncIterator

from discord import ApplicationFlags, Permissions

from adapters.base import Finding
from adapters.discord.api import Api
from adapters.discord.connection import socket_address
from adapters.discord.errors import no_content_intent

PERMISSIONS = Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    attach_files=True,
    read_message_history=True,
)
# The first is granted after a review, and the second by the switch in the Developer Portal.
_CONTENT = ApplicationFlags(gateway_message_content=True, gateway_message_content_limited=True)
_ENDPOINT = (
    "Slash commands and buttons go to another program. In the Developer Portal open General "
    "Information, and empty Interactions Endpoint URL."
)


def invite_link(application: str) -> str:
    return (
        f"https://discord.com/oauth2/authorize?client_id={application}"
        f"&scope=bot+applications.commands&permissions={PERMISSIONS.value}"
    )


async def check(api: Api) -> AsyncIterator[Finding]:
    application = await api.call("GET", "/applications/@me")
    link = invite_link(application["id"])
    yield Finding("ok", f"The bot is {application['name']}. Its invite link: {link}")
    if not application.get("flags", 0) & _CONTENT.value:
        yield Finding("fault", str(no_content_intent()))
    if application.get("interactions_endpoint_url"):
        yield Finding("warning", _ENDPOINT)
    servers = await api.call("GET", "/users/@me/guilds")
    if not servers:
        text = "The bot is in no server, so nobody can write to it. Open its invite link."
        yield Finding("warning", text)
    for server in servers:
        if lacking := _lacking(Permissions(int(server["permissions"]))):
            text = f"In {server['name']} the bot lacks {lacking}. Open its invite link again."
            yield Finding("warning", text)
    await socket_address(api)


def _lacking(granted: Permissions) -> str:
    if granted.administrator:
        return ""
    names = (name for name, needed in PERMISSIONS if needed and not getattr(granted, name))
    return ", ".join(name.replace("_", " ").title() for name in names).replace(
        "Read Messages", "View Channel"
    )
