"""The registration of the gateway's commands with Discord."""

import hashlib
import json
import re
from collections.abc import Mapping

from adapters.base import Host, Unavailable
from adapters.discord.api import Api
from adapters.discord.backfill import ChannelCursors
from adapters.discord.decode import Json
from adapters.discord.errors import Refused
from profiles.base.clock import Clock
from profiles.base.retry import retrying

MOST_COMMANDS = 100
DESCRIPTION_LENGTH = 100
RETRY_SECONDS = 60
_NAME = re.compile(r"[a-z0-9_-]{1,32}")


def _definitions(commands: Mapping[str, str]) -> list[Json]:
    """A command that Discord cannot list can still be typed."""
    option = {"type": 3, "name": "text", "description": "Arguments, if any", "required": False}
    # Offered only in servers and the bot's own DMs, as it could not answer anywhere else.
    shared = {"options": [option], "contexts": [0, 1], "integration_types": [0]}
    return [
        {"name": name, "description": summary[:DESCRIPTION_LENGTH] or name, **shared}
        for name, summary in commands.items()
        if _NAME.fullmatch(name)
    ][:MOST_COMMANDS]


async def register(api: Api, host: Host, clock: Clock, cursors: ChannelCursors) -> None:
    """Only a change is sent, since Discord allows 200 new commands a day."""
    definitions = _definitions(host.commands)
    digest = hashlib.sha256(json.dumps(definitions).encode()).hexdigest()
    if cursors.get("commands") == digest:
        return

    async def put() -> None:
        application = await api.call("GET", "/applications/@me")
        await api.call("PUT", "/applications/{id}/commands", definitions, id=application["id"])

    try:
        await retrying(clock, put, on=Unavailable, pause=lambda e: max(RETRY_SECONDS, e.after or 0))
    except Refused as error:
        await host.warn(
            f"The bot's slash commands could not be registered. {error}. Invite it again with "
            "the applications.commands scope; until then, type commands as !name."
        )
    else:
        await cursors.commit([], {"commands": digest})
