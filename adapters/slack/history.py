"""Reading what was said while no socket was open."""

from collections.abc import AsyncIterator, Sequence
from decimal import Decimal

from adapters.base import Host
from adapters.slack.api import Api, Bot, Json, next_cursor
from adapters.slack.decode import moment
from adapters.slack.errors import THREAD_GONE, MissingScope, NotDone, Refused
from profiles.clock import Clock

CHANNEL_KINDS = ("im", "mpim", "private_channel", "public_channel")
LOOK_BACK = 100  # messages before the mark, on which a thread may have begun meanwhile


class History:
    """It outlives a connection, so that a pause which Slack has demanded does too."""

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

    async def since(self, channel: str, mark: str, threads: Sequence[str], bot: Bot) -> list[Json]:
        """The messages after `mark`, in no order, with none left out before the newest."""
        found, complete_until = await self._scan(channel, mark, threads, bot)
        newest = max((moment(raw["ts"]) for raw in found), default=complete_until)
        if newest > complete_until:
            # That reply may be younger than the reading of the channel, and hide what lay between.
            again, _ = await self._scan(channel, mark, threads, bot)
            return [raw for raw in again if moment(raw["ts"]) <= newest]
        return found

    async def _scan(
        self, channel: str, mark: str, threads: Sequence[str], bot: Bot
    ) -> tuple[list[Json], Decimal]:
        """Read the channel, then its threads, whose replies history omits."""
        start, older = moment(mark), 0
        found, unread = [], set(threads)
        async for raw in self._read("conversations.history", "messages", channel=channel):
            found.append(raw)
            if moment(raw.get("latest_reply", "0")) > start:
                unread.add(raw["ts"])
            else:
                unread.discard(raw["ts"])
            if raw.get("subtype") in ("channel_join", "group_join") and raw["user"] == bot.user:
                start = max(start, moment(raw["ts"]))  # nothing before this was said to the bot
            older += moment(raw["ts"]) <= start
            if older == LOOK_BACK:
                break
        # The first message read shows a time that the channel had reached before the reading.
        first = found[0] if found else {"ts": mark}
        complete_until = moment(first.get("latest_reply") or first["ts"])
        for thread in unread:
            found += await self._replies(channel, thread, str(start))
        return [raw for raw in found if moment(raw["ts"]) > start], complete_until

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
            except NotDone as error:
                if error.after is None:
                    raise
                self._paused_until[method] = self._clock.now() + max(error.after, 1)
                continue
            for item in page[field]:
                yield item
            if not (cursor := next_cursor(page)):
                return
