"""The messages that the bot missed while it was away, handed over in order with the new ones."""

import asyncio
import contextlib
import logging
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TypeVar

from adapters.base import Host, Message, Unavailable
from adapters.discord import decode
from adapters.discord.api import PAGE, Api
from adapters.discord.decode import Decoder, Json, Place
from adapters.discord.errors import NotSent, Refused
from profiles.base.clock import Clock
from profiles.base.retry import retrying

T = TypeVar("T")

RETRY_SECONDS = 2
DISORDER_SECONDS = 60  # how far events of different channels may arrive out of order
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

log = logging.getLogger(__name__)


class ChannelCursors:
    """The stored state of one bot. Another bot's token in the same home starts afresh.

    read:<channel>     the id up to which the channel has been handed over
    floor              the same, for all the channels that have no cursor of their own
    dm:<person>        the person's channel, as a bot cannot list its DMs
    threads:<channel>  set once a thread of that channel has been in use
    commands           a digest of the registered commands
    """

    def __init__(self, host: Host, bot_id: str) -> None:
        self._host = host
        self._prefix = f"{bot_id}:"
        self._values: dict[str, str] = {}

    async def load(self) -> None:
        self._values = {
            name.removeprefix(self._prefix): value
            for name, value in (await self._host.cursors()).items()
            if name.startswith(self._prefix)
        }

    def get(self, name: str) -> str:
        return self._values.get(name, "")

    def read(self, channel: str) -> int:
        return int(self.get(f"read:{channel}") or 0)

    def floor(self) -> int:
        return int(self.get("floor") or 0)

    def dms(self) -> list[str]:
        return [value for name, value in self._values.items() if name.startswith("dm:")]

    async def commit(self, events: Sequence[Message], cursors: dict[str, str]) -> None:
        changed = {name: value for name, value in cursors.items() if value != self.get(name)}
        if events or changed:
            await self._host.receive(events, {self._prefix + n: v for n, v in changed.items()})
            self._values |= changed


async def retry_until_available(clock: Clock, read: Callable[[], Awaitable[T]]) -> T:
    """Wait out an outage of the HTTP API. Giving up would drop a good socket and cost a login."""
    return await retrying(clock, read, on=Unavailable, pause=pause_after)


def pause_after(error: Unavailable) -> float:
    return error.after or RETRY_SECONDS


class Backfill:
    """The reader of one login's messages, which fills a channel's gap before its next live one."""

    def __init__(
        self, api: Api, host: Host, clock: Clock, cursors: ChannelCursors, decoder: Decoder
    ) -> None:
        self._api = api
        self._host = host
        self._clock = clock
        self._cursors = cursors
        self._decoder = decoder
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._current: set[str] = set()  # channels with no gap before the next live message
        self._backfilled: set[int] = set()  # the socket may yet repeat what history gave
        self._joined: dict[str, int] = {}
        self._uncommitted: dict[int, Json] = {}
        self.unsearched = {"dms"}  # the floor stays put until the DMs and every server are searched

    def read_up_to(self, channel: str) -> int:
        cursor = self._cursors.read(channel) or self._cursors.floor()
        return max(cursor, self._joined.get(channel, 0))

    def expect_gap(self, channel: str, joined_at: str | None) -> None:
        """The channel may have a gap, though none from before the bot joined its server."""
        self._current.discard(channel)
        if joined_at:
            self._joined[channel] = decode.id_at(datetime.fromisoformat(joined_at).timestamp())

    async def live(self, data: Json, locate: Callable[[], Awaitable[Place | None]]) -> None:
        """Commit a message from the socket, after whatever its channel has missed."""
        channel, message_id = data["channel_id"], int(data["id"])
        self._uncommitted[message_id] = data
        async with self._locks[channel]:
            if where := await locate():
                await retry_until_available(self._clock, lambda: self._fill_gap(where))
                if message_id not in self._backfilled:
                    # Should the commit fail, the next in line finds the gap and cannot skip it.
                    self._current.discard(channel)
                    await self._commit([data], where)
                    self._current.add(channel)
        self._uncommitted.pop(message_id, None)
        self._backfilled.discard(message_id)

    async def read_missed(self, where: Place) -> None:
        lock = self._locks[decode.channel_of(where.address)]
        # Otherwise a live message is filling the gap, and holds the floor down until it has.
        if not lock.locked():
            async with lock:
                await self._fill_gap(where)

    async def wait_for_earlier(self, channel: str, seconds: float) -> None:
        """Give the channel's earlier messages a moment to be committed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._locks[channel]:
                pass

    async def _fill_gap(self, where: Place) -> None:
        channel = decode.channel_of(where.address)
        if channel in self._current:
            return
        try:
            async for page in self._api.pages(channel, self.read_up_to(channel)):
                # The socket's copy is the fuller one: history leaves out nicknames.
                await self._commit([self._uncommitted.get(int(m["id"]), m) for m in page], where)
                self._backfilled.update(int(message["id"]) for message in page)
        except Refused as error:
            if error.status == 403 and not where.private and self._cursors.read(channel):
                await self._host.warn(
                    f"The bot cannot catch up on Discord channel {where.title} ({channel}). "
                    "Give it View Channel and Read Message History there."
                )
        self._current.add(channel)

    async def _commit(self, page: Sequence[Json], where: Place) -> None:
        channel = decode.channel_of(where.address)
        messages = [message for data in page if (message := self._decode(data, where))]
        last = max(int(page[-1]["id"]), self._cursors.read(channel))
        cursors = {f"read:{channel}": str(last)}
        if where.private and messages:
            cursors[f"dm:{messages[0].sender.id}"] = channel
        if where.address.thread:
            cursors[f"threads:{where.address.chat}"] = "yes"
        if self._uncommitted and not self.unsearched:
            floor = decode.id_at(decode.time_of(min(self._uncommitted)) - DISORDER_SECONDS)
            cursors["floor"] = str(max(floor, self._cursors.floor()))
        await self._cursors.commit(messages, cursors)

    def _decode(self, data: Json, where: Place) -> Message | None:
        try:
            message = self._decoder.message(data, where)
        except (KeyError, TypeError, AttributeError):  # it would block its channel for ever
            log.exception("Skipped Discord message %s, whose shape is unknown", data["id"])
            return None
        return message and replace(message, live=int(data["id"]) in self._uncommitted)


class CatchUp:
    """The search of DMs and servers for channels that have a gap."""

    def __init__(self, api: Api, clock: Clock, cursors: ChannelCursors, backfill: Backfill) -> None:
        self._api = api
        self._clock = clock
        self._cursors = cursors
        self._backfill = backfill
        self._opened = 0

    async def dms(self, people: Iterable[str]) -> None:
        known = sorted(self._cursors.dms(), key=self._cursors.read, reverse=True)  # newest first
        steps: deque[Step] = deque(
            partial(self._backfill.read_missed, decode.dm(dm)) for dm in known
        )
        steps.extend(partial(self._open_dm, person) for person in people)
        await self._run_steps(steps)
        self._backfill.unsearched.discard("dms")

    async def server(self, guild: Json) -> None:
        channels = [*guild.get("channels", ()), *guild.get("threads", ())]
        steps: deque[Step] = deque(
            partial(self._read, channel)
            for channel in channels
            if channel["type"] in WITH_MESSAGES and self._worth_reading(channel)
        )
        for channel in channels:
            had_threads = self._cursors.get(f"threads:{channel['id']}")
            if channel["type"] in WITH_THREADS and (had_threads or self._worth_reading(channel)):
                steps.append(partial(self._archive, channel["id"], PUBLIC_ARCHIVE, steps))
            if channel["type"] == TEXT and had_threads:
                steps.append(partial(self._archive, channel["id"], PRIVATE_ARCHIVE, steps))
        await self._run_steps(steps)
        self._backfill.unsearched.discard(guild["id"])

    async def _run_steps(self, steps: deque[Step]) -> None:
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
        return bool(self._cursors.read(channel["id"])) or self._has_news(channel)

    def _has_news(self, channel: Json) -> bool:
        return int(channel.get("last_message_id") or 0) > self._backfill.read_up_to(channel["id"])

    async def _read(self, channel: Json) -> None:
        await self._backfill.read_missed(decode.place(channel))

    async def _open_dm(self, person: str) -> None:
        if not self._cursors.get(f"dm:{person}"):
            self._opened += 1
            if self._opened > OPENS_AT_ONCE:
                await self._clock.sleep(OPEN_SECONDS)
            try:
                dm = await self._api.open_dm(person)
            except Refused as error:
                if error.code == OPENING_TOO_FAST:
                    raise NotSent(str(error), TOO_FAST_SECONDS) from None
                raise
            await self._cursors.commit([], {f"dm:{person}": dm})
        await self._backfill.read_missed(decode.dm(self._cursors.get(f"dm:{person}")))

    async def _archive(self, parent: str, path: str, steps: deque[Step]) -> None:
        """A thread may have been written in and archived again during a long absence."""
        query: dict[str, str | int] = {"limit": PAGE}
        while True:
            listing = await self._api.call("GET", path, query=query, channel_id=parent)
            threads = listing["threads"]
            steps.extend(partial(self._read, each) for each in threads if self._has_news(each))
            if not (threads and listing.get("has_more")):
                return
            if path == PRIVATE_ARCHIVE:  # ordered by id, so any page may have news
                query["before"] = threads[-1]["id"]
                continue
            query["before"] = archived = threads[-1]["thread_metadata"]["archive_timestamp"]
            if decode.id_at(datetime.fromisoformat(archived).timestamp()) < self._cursors.floor():
                return
