"""Hands each channel's messages over in order, and records how far the channel is complete."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TypeVar

from adapters.base import Host, Message, Unavailable
from adapters.discord import decode
from adapters.discord.decode import Decoder, Json, Place
from adapters.discord.errors import Refused
from adapters.discord.marks import Marks
from adapters.discord.rest import Rest
from profiles.clock import Clock

log = logging.getLogger(__name__)
T = TypeVar("T")

RETRY_SECONDS = 2
DISORDER_SECONDS = 60  # how far events of different channels may arrive out of order


async def persist(clock: Clock, read: Callable[[], Awaitable[T]]) -> T:
    """Outlast an outage of the HTTP API. Giving up would drop a good socket and cost a login."""
    while True:
        try:
            return await read()
        except Unavailable as error:
            await clock.sleep(pause_after(error))


def pause_after(error: Unavailable) -> float:
    return error.after or RETRY_SECONDS


class Ledger:
    def __init__(
        self, rest: Rest, host: Host, clock: Clock, marks: Marks, decoder: Decoder
    ) -> None:
        self._rest = rest
        self._host = host
        self._clock = clock
        self._marks = marks
        self._decoder = decoder
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._current: set[str] = set()  # channels with no gap before the next live message
        self._backfilled: set[int] = set()  # the socket may yet repeat what history gave
        self._joined: dict[str, int] = {}
        self._uncommitted: dict[int, Json] = {}
        self.unswept = {"dms"}  # the floor stays put until the DMs and every server are searched

    def read_up_to(self, channel: str) -> int:
        mark = self._marks.read(channel) or self._marks.floor()
        return max(mark, self._joined.get(channel, 0))

    def doubt(self, channel: str, joined_at: str | None) -> None:
        """The channel may have a gap, though none from before the bot joined its server."""
        self._current.discard(channel)
        if joined_at:
            self._joined[channel] = decode.id_at(datetime.fromisoformat(joined_at).timestamp())

    async def live(self, data: Json, locate: Callable[[], Awaitable[Place | None]]) -> None:
        """Commit a message from the socket, after whatever its channel has missed."""
        channel, message_id = data["channel_id"], int(data["id"])
        self._uncommitted[message_id] = data
        async with self._turns[channel]:
            if where := await locate():
                await persist(self._clock, lambda: self._fill_gap(where))
                if message_id not in self._backfilled:
                    # Should the commit fail, the next in line finds the gap and cannot skip it.
                    self._current.discard(channel)
                    await self._commit([data], where)
                    self._current.add(channel)
        self._uncommitted.pop(message_id, None)
        self._backfilled.discard(message_id)

    async def backfill(self, where: Place) -> None:
        turn = self._turns[decode.channel_of(where.address)]
        # Otherwise a live message is filling the gap, and holds the floor down until it has.
        if not turn.locked():
            async with turn:
                await self._fill_gap(where)

    async def let_pass(self, channel: str, seconds: float) -> None:
        """Give the channel's earlier messages a moment to be committed."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds), self._turns[channel]:
                pass

    async def _fill_gap(self, where: Place) -> None:
        channel = decode.channel_of(where.address)
        if channel in self._current:
            return
        try:
            async for page in self._rest.pages(channel, self.read_up_to(channel)):
                # The socket's copy is the fuller one: history leaves out nicknames.
                await self._commit([self._uncommitted.get(int(m["id"]), m) for m in page], where)
                self._backfilled.update(int(message["id"]) for message in page)
        except Refused as error:
            if error.status == 403 and not where.private and self._marks.read(channel):
                await self._host.warn(
                    f"The bot cannot catch up on Discord channel {where.title} ({channel}). "
                    "Give it View Channel and Read Message History there."
                )
        self._current.add(channel)

    async def _commit(self, page: Sequence[Json], where: Place) -> None:
        channel = decode.channel_of(where.address)
        messages = [message for data in page if (message := self._decode(data, where))]
        last = max(int(page[-1]["id"]), self._marks.read(channel))
        marks = {f"read:{channel}": str(last)}
        if where.private and messages:
            marks[f"dm:{messages[0].sender.id}"] = channel
        if where.address.thread:
            marks[f"threads:{where.address.chat}"] = "yes"
        if self._uncommitted and not self.unswept:
            floor = decode.id_at(decode.time_of(min(self._uncommitted)) - DISORDER_SECONDS)
            marks["floor"] = str(max(floor, self._marks.floor()))
        await self._marks.commit(messages, marks)

    def _decode(self, data: Json, where: Place) -> Message | None:
        try:
            message = self._decoder.message(data, where)
        except (KeyError, TypeError, AttributeError):  # it would block its channel for ever
            log.exception("Skipped Discord message %s, whose shape is unknown", data["id"])
            return None
        return message and replace(message, live=int(data["id"]) in self._uncommitted)
