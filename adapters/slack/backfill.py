"""The messages that the bot missed while it was away, handed over in order with the new ones."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial

from adapters.base import Host, Unavailable
from adapters.slack import decode
from adapters.slack.api import Api, Bot, Json, next_cursor
from adapters.slack.decode import timestamp
from adapters.slack.directory import Directory
from adapters.slack.errors import CHAT_GONE, THREAD_GONE, MissingScope, NotSent, Refused
from profiles.base.clock import Clock
from profiles.base.retry import retrying

CHANNEL_KINDS = ("im", "mpim", "private_channel", "public_channel")
LOOK_BACK = 100  # messages before the watermark, on which a thread may have begun meanwhile
FLOOR = "floor"
THREADS_KEPT = 25
BATCH = 100
RETRY_SECONDS = 2
WARN_AFTER_SECONDS = 300
ORDER_SECONDS = 1

log = logging.getLogger(__name__)


class History:
    """A reader of history. It outlives a connection, so that a rate limit's pause does too."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._paused_until: dict[str, float] = {}  # by method

    async def channels(self, host: Host) -> tuple[set[str], bool]:
        """The bot's conversations, and whether those are all of them."""
        try:
            return await self._list(",".join(CHANNEL_KINDS)), True
        except Refused:
            found: set[str] = set()
        for kind in CHANNEL_KINDS:
            try:
                found |= await self._list(kind)
            except MissingScope as error:
                await host.warn(str(error))
            except Refused as error:
                await host.warn(f"Slack does not list the bot's conversations ({error.code}).")
        return found, False

    async def since(
        self, channel: str, watermark: str, threads: Sequence[str], bot: Bot
    ) -> list[Json]:
        """The messages after `watermark`, in no order, with none left out before the newest."""
        found, complete_until = await self._scan(channel, watermark, threads, bot)
        newest = max((timestamp(raw["ts"]) for raw in found), default=complete_until)
        if newest > complete_until:
            # That reply may be younger than the reading of the channel, and hide what lay between.
            again, _ = await self._scan(channel, watermark, threads, bot)
            return [raw for raw in again if timestamp(raw["ts"]) <= newest]
        return found

    async def _scan(
        self, channel: str, watermark: str, threads: Sequence[str], bot: Bot
    ) -> tuple[list[Json], Decimal]:
        """Read the channel, then its threads, whose replies history omits."""
        start, older = timestamp(watermark), 0
        found, unread = [], set(threads)
        async for raw in self._read("conversations.history", "messages", channel=channel):
            found.append(raw)
            if timestamp(raw.get("latest_reply", "0")) > start:
                unread.add(raw["ts"])
            else:
                unread.discard(raw["ts"])
            if raw.get("subtype") in ("channel_join", "group_join") and raw["user"] == bot.user:
                start = max(start, timestamp(raw["ts"]))  # nothing before this was said to the bot
            older += timestamp(raw["ts"]) <= start
            if older == LOOK_BACK:
                break
        # The first message read shows a time that the channel had reached before the reading.
        first = found[0] if found else {"ts": watermark}
        complete_until = timestamp(first.get("latest_reply") or first["ts"])
        for thread in unread:
            found += await self._replies(channel, thread, str(start))
        return [raw for raw in found if timestamp(raw["ts"]) > start], complete_until

    async def _list(self, kinds: str) -> set[str]:
        listed = self._read("users.conversations", "channels", types=kinds, exclude_archived=True)
        return {channel["id"] async for channel in listed}

    async def _replies(self, channel: str, thread: str, oldest: str) -> list[Json]:
        replies = self._read(
            "conversations.replies", "messages", channel=channel, ts=thread, oldest=oldest
        )
        try:
            return [raw async for raw in replies]
        except Refused as error:
            if error.code in THREAD_GONE:
                return []
            raise

    async def _read(self, method: str, field: str, **arguments: object) -> AsyncIterator[Json]:
        """Like `Api.pages`, but it sits out a rate limit and goes on from the same page."""
        cursor = None
        while True:
            while (pause := self._paused_until.get(method, 0) - self._clock.now()) > 0:
                await self._clock.sleep(pause)
            try:
                page = await self._api.call(method, limit=200, cursor=cursor, **arguments)
            except NotSent as error:
                if error.after is None:
                    raise
                self._paused_until[method] = self._clock.now() + max(error.after, 1)
                continue
            for item in page[field]:
                yield item
            if not (cursor := next_cursor(page)):
                return


@dataclass
class Channel:
    """One channel's state: how far it is committed, and the messages that wait to be."""

    id: str
    watermark: str
    threads: list[str]  # the most recently used last
    waiting: dict[str, Json] = field(default_factory=dict)  # by ts
    live: set[str] = field(default_factory=set)  # those of them that the socket brought
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    backfilled: bool = False
    failing_since: float | None = None
    has_gap: bool = False  # then the watermark stays put, until a later connection fills it


class Backfill:
    """The reader of one connection's messages, which fills a channel's gap before its live ones.

    The next connection starts again from the committed watermarks.
    """

    def __init__(
        self,
        host: Host,
        cursors: Mapping[str, str],
        bot: Bot,
        history: History,
        directory: Directory,
        clock: Clock,
    ) -> None:
        self._host = host
        self._cursors = dict(cursors)
        self._floor = cursors[FLOOR]
        self._bot = bot
        self._history = history
        self._directory = directory
        self._clock = clock
        self._channels: dict[str, Channel] = {}

    async def catch_up(self) -> None:
        """Backfill every channel, the most recently used first."""
        known = [self._channel(name) for name in self._cursors if name != FLOOR]
        # A channel that is missing from the list below will be younger than all of these.
        floor = max([self._floor, *(channel.watermark for channel in known)], key=timestamp)
        names, complete = await retrying(
            self._clock,
            partial(self._history.channels, self._host),
            on=Unavailable,
            pause=lambda _: RETRY_SECONDS,
        )
        if not complete:
            names |= {channel.id for channel in known}
        behind = sorted(
            map(self._channel, names), key=lambda c: timestamp(c.watermark), reverse=True
        )
        while behind := [channel for channel in behind if not await self._flush(channel)]:
            await self._clock.sleep(RETRY_SECONDS)
        if complete and floor != self._floor:
            await self._host.receive([], {FLOOR: floor})

    async def live(self, raw: Json) -> None:
        """Return once a live message is committed. Its channel's backfill jumps the queue."""
        if not decode.is_user_message(raw) or (self._bot.wrote(raw) and not decode.thread_of(raw)):
            return
        channel = self._channel(raw["channel"])
        channel.waiting.setdefault(raw["ts"], raw)
        channel.live.add(raw["ts"])
        while not await self._flush(channel):
            await self._clock.sleep(RETRY_SECONDS)

    @contextlib.asynccontextmanager
    async def in_order(self, name: str) -> AsyncIterator[None]:
        """Keep a command in order with messages, unless they are slow: history does not hold it."""
        async with contextlib.AsyncExitStack() as held:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(ORDER_SECONDS):
                    await held.enter_async_context(self._channel(name).lock)
            yield

    def _channel(self, name: str) -> Channel:
        if name not in self._channels:
            watermark, *threads = self._cursors.get(name, self._floor).split()
            self._channels[name] = Channel(name, watermark, threads)
        return self._channels[name]

    async def _flush(self, channel: Channel) -> bool:
        """Commit all that the channel has for us. False if its history is out of reach for now."""
        async with channel.lock:
            if not channel.backfilled:
                try:
                    await self._backfill(channel)
                except Unavailable as error:
                    await self._record_failure(channel, error)
                    return False
            while channel.waiting or channel.id not in self._cursors:
                await self._commit(channel)
            return True

    async def _record_failure(self, channel: Channel, error: Unavailable) -> None:
        now = self._clock.now()
        channel.failing_since = channel.failing_since or now
        if now - channel.failing_since > WARN_AFTER_SECONDS:
            channel.failing_since = now
            await self._host.warn(
                f"Messages in {channel.id} are waiting until its history can be read. {error} "
                "If that lasts, check the network and Slack's status page."
            )

    async def _backfill(self, channel: Channel) -> None:
        try:
            missed = await self._history.since(
                channel.id, channel.watermark, channel.threads, self._bot
            )
            channel.waiting = {raw["ts"]: raw for raw in missed} | channel.waiting
        except Refused as error:
            channel.has_gap = True
            if isinstance(error, MissingScope):
                await self._host.warn(str(error))
            elif error.code not in CHAT_GONE:
                await self._host.warn(
                    f"Slack does not show the history of {channel.id} ({error.code}), so messages "
                    "missed there go unanswered. Check the app's access to that channel."
                )
        channel.backfilled = True

    async def _commit(self, channel: Channel) -> None:
        """Messages leave `waiting` only once committed, so none can be passed over."""
        batch = _oldest(channel)
        wanted: set[str] = set()
        for raw in (raw for raw in batch if not self._bot.wrote(raw)):
            with _unless_unreadable(raw):
                wanted |= {channel.id, *decode.named_ids(raw)}
        names = await self._directory.names(wanted)
        if _oldest(channel)[: len(batch)] != batch:
            return  # an earlier message has come in meanwhile, and goes first
        events = []
        for raw in batch:
            event = None
            with _unless_unreadable(raw):
                event = decode.message(channel.id, raw, self._bot, names, self._host.commands)
            if event:
                event = self._directory.with_zone(event)
                events.append(replace(event, live=raw["ts"] in channel.live))
            takes_part = self._bot.wrote(raw) or (event and (event.addressed or event.private))
            if takes_part and (thread := decode.thread_of(raw)):
                others = [other for other in channel.threads if other != thread]
                channel.threads = [*others, thread][-THREADS_KEPT:]
        watermark = channel.watermark
        if batch and not channel.has_gap:
            watermark = max(watermark, batch[-1]["ts"], key=timestamp)
        cursor = " ".join([watermark, *channel.threads])
        await self._host.receive(events, {channel.id: cursor})
        channel.watermark, self._cursors[channel.id] = watermark, cursor
        for raw in batch:
            del channel.waiting[raw["ts"]]
            channel.live.discard(raw["ts"])


@contextlib.contextmanager
def _unless_unreadable(raw: Json) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, AttributeError):  # it would end every connection from now on
        log.exception("Skipped Slack message %s, whose shape is unknown", raw["ts"])


def _oldest(channel: Channel) -> list[Json]:
    # Slack writes every ts with the same number of digits, so they sort as text.
    return [channel.waiting[ts] for ts in sorted(channel.waiting)[:BATCH]]
