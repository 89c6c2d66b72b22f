"""People's and channels' names, and people's time zones. No message waits long for these."""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import replace

from adapters.base import Message
from adapters.slack.api import Api
from adapters.slack.decode import Names, is_direct
from profiles.base.clock import Clock
from profiles.base.errors import HermesError

CAPACITY = 2000
FRESH_SECONDS = 3600
RETRY_SECONDS = 60
DEADLINE_SECONDS = 1.5  # of the three in which an event must be acknowledged
LOOK_UPS_AT_ONCE = 8


class Directory:
    """A cache of names, by the id of a person or a channel."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._known: dict[str, tuple[str, float]] = {}  # a name, and when to ask again
        self._zones: dict[str, str] = {}  # of the people in `_known`

    async def names(self, ids: Iterable[str]) -> Names:
        """Those that cannot be found in time are left out."""
        wanted = [key for key in ids if not is_direct(key)]
        stale = (key for key in wanted if self._known.get(key, ("", 0))[1] <= self._clock.now())

        async def look_up() -> None:
            for key in stale:
                await self._refresh(key)

        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(DEADLINE_SECONDS), asyncio.TaskGroup() as tasks:
                for _ in wanted[:LOOK_UPS_AT_ONCE]:
                    tasks.create_task(look_up())
        return {key: name for key in wanted if (name := self._known.get(key, ("", 0))[0])}

    def with_zone(self, message: Message) -> Message:
        """With the time zone in its sender's profile, which came with their name."""
        zone = self._zones.get(message.sender.id, "")
        return replace(message, sender=replace(message.sender, timezone=zone))

    async def _refresh(self, key: str) -> None:
        name, keep = self._known.get(key, ("", 0))[0], RETRY_SECONDS
        with contextlib.suppress(HermesError):
            name, keep = await self._fetch(key), FRESH_SECONDS
        self._known.pop(key, None)
        self._known[key] = name, self._clock.now() + keep
        if len(self._known) > CAPACITY:
            del self._known[oldest := next(iter(self._known))]
            self._zones.pop(oldest, None)

    async def _fetch(self, key: str) -> str:
        if key.startswith(("C", "G")):
            channel = (await self._api.call("conversations.info", channel=key))["channel"]
            return str(channel.get("name", ""))
        user = (await self._api.call("users.info", user=key))["user"]
        self._zones[key] = str(user.get("tz") or "")
        profile = user.get("profile", {})
        return str(profile.get("display_name") or profile.get("real_name") or user.get("name", ""))
