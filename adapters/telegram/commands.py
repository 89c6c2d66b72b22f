"""The registration of the gateway's commands in Telegram's menu."""

import json
import logging
import re

from telegram.error import TelegramError

from adapters.base import Host
from adapters.telegram.api import Api
from adapters.telegram.content import Me

log = logging.getLogger(__name__)

_NAME = re.compile(r"[a-z0-9_]{1,32}")


async def register(api: Api, host: Host, me: Me) -> None:
    """Only a change is sent."""
    menu = [
        {"command": name, "description": summary[:256] or name}
        for name, summary in host.commands.items()
        if _NAME.fullmatch(name)
    ][:100]
    wanted = json.dumps([me.id, menu])
    if (await host.cursors()).get("menu") == wanted:
        return
    try:
        await api.call("setMyCommands", {"commands": menu})
    except TelegramError as error:
        log.warning("Telegram's command menu is not set: %s", api.redact(error.message))
    else:
        await host.receive([], {"menu": wanted})
