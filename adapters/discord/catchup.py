"""Finds the channels in which something may have been said while the bot was away."""

import contextlib
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from functools import partial

from adapters.base import Unavailable
from adapters.discord import decode
from adapters.discord.decode import Json
from adapters.discord.errors import NotSent, Refused
from adapters.discord.ledger import Ledger, pause_after
from adapters.discord.marks import Marks
from adapters.discord.rest import PAGE, Rest
from profiles.clock import Clock

Step = Callable[[], Awaitable[None]]

WITH_MESSAGES = (0, 2, 5, 13, *decode.THREADS)  # text, voice, announcement and stage channels
WITH_THREADS = (0, 5, 15, 16)  # text, announcement, forum and media channels
TEXT = 0  # the only kind with private threads
PUBLIC_ARCHIVE = "/channels/{channel_id}/threads/archived/public"
PRIVATE_ARCHIVE = "/channels/{channel_id}/users/@me/threads/archived/private"
OPENS_AT_ONCE = 5  # DMs opened without a pause; Discord takes many more for spam
OPEN_SECONDS = 1
OPENING_TOO_FAST = 40003
TOO_FAST_SECONDS = 60


class CatchUp:
    def __init__(self, rest: Rest, clock: Clock, marks: Marks, ledger: Ledger) -> None:
        self._rest = rest
        self._clock = clock
        self._marks = marks
        self._ledger = ledger
        self._opened = 0

    async def dms(self, people: Iterable[str]) -> None:
        known = sorted(self._marks.dms(), key=self._marks.read, reverse=True)  # the liveliest first
        steps: deque[Step] = deque(partial(self._ledger.backfill, decode.dm(dm)) for dm in known)
        steps.extend(partial(self._open_dm, person) for person in people)
        await self._work(steps)
        self._ledger.unswept.discard("dms")

    async def server(self, guild: Json) -> None:
        channels = [*guild.get("channels", ()), *guild.get("threads", ())]
        steps: deque[Step] = deque(
            partial(self._read, channel)
            for channel in channels
            if channel["type"] in WITH_MESSAGES and self._worth_reading(channel)
        )
        for channel in channels:
            had_threads = self._marks.get(f"threads:{channel['id']}")
            if channel["type"] in WITH_THREADS and (had_threads or self._worth_reading(channel)):
                steps.append(partial(self._archive, channel["id"], PUBLIC_ARCHIVE, steps))
            if channel["type"] == TEXT and had_threads:
                steps.append(partial(self._archive, channel["id"], PRIVATE_ARCHIVE, steps))
        await self._work(steps)
        self._ledger.unswept.discard(guild["id"])

    async def _work(self, steps: deque[Step]) -> None:
        """A step that fails for now goes to the back, so that it holds up no other."""
        while steps:
            step = steps.popleft()
            try:
                with contextlib.suppress(Refused):  # not the bot's to see
                    await step()
            except Unavailable as error:
                steps.append(step)
                await self._clock.sleep(pause_after(error))

    def _worth_reading(self, channel: Json) -> bool:
        return bool(self._marks.read(channel["id"])) or self._has_news(channel)

    def _has_news(self, channel: Json) -> bool:
        return int(channel.get("last_message_id") or 0) > self._ledger.read_up_to(channel["id"])

    async def _read(self, channel: Json) -> None:
        await self._ledger.backfill(decode.place(channel))

    async def _open_dm(self, person: str) -> None:
        if not self._marks.get(f"dm:{person}"):
            self._opened += 1
            if self._opened > OPENS_AT_ONCE:
                await self._clock.sleep(OPEN_SECONDS)
            try:
                dm = await self._rest.open_dm(person)
            except Refused as error:
                if error.code == OPENING_TOO_FAST:
                    raise NotSent(str(error), TOO_FAST_SECONDS) from None
                raise
            await self._marks.commit([], {f"dm:{person}": dm})
        await self._ledger.backfill(decode.dm(self._marks.get(f"dm:{person}")))

    async def _archive(self, parent: str, path: str, steps: deque[Step]) -> None:
        """A thread may have been written in and archived again during a long absence."""
        query: dict[str, str | int] = {"limit": PAGE}
        while True:
            listing = await self._rest.call("GET", path, query=query, channel_id=parent)
            threads = listing["threads"]
            steps.extend(partial(self._read, each) for each in threads if self._has_news(each))
            if not (threads and listing.get("has_more")):
                return
            if path == PRIVATE_ARCHIVE:  # ordered by id, so any page may have news
                query["before"] = threads[-1]["id"]
                continue
            query["before"] = archived = threads[-1]["thread_metadata"]["archive_timestamp"]
            if decode.id_at(datetime.fromisoformat(archived).timestamp()) < self._marks.floor():
                return
