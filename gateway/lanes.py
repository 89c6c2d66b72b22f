"""Answering the inbox: in order within a conversation, conversations side by side."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection

from gateway import inbox
from gateway.access import describe
from gateway.inbox import Entry, Lane
from gateway.pacing import Buckets
from gateway.responder import Responder
from profiles.household import Household
from profiles.identity import Address
from profiles.store.outbox import Letter
from profiles.store.queue import Dispatcher, Shared

SUSPECT_AFTER_CRASHES = 2
STAGGER_SECONDS = 0.012


class Lanes:
    def __init__(
        self, household: Household, responder: Responder, platforms: Collection[str]
    ) -> None:
        self._household, self._responder, self._platforms = household, responder, platforms
        self._slots = asyncio.Semaphore(household.settings.limits.conversations)
        # Suspects run one at a time, so that the next crash is blamed on the right message.
        self._suspect = asyncio.Lock()
        self._rates = Buckets(household.clock)
        self.reserve: Callable[[str, float, float], Awaitable[float]] = self._reserve
        self._starting = asyncio.Lock()
        self._draining = False
        self._dispatcher = Dispatcher(
            household.db, household.clock, inbox.INBOX_TOPIC, self._waiting, self._work
        )
        self.shared = Shared("chat", self._dispatcher, platforms, _platform_of_turns)

    async def run(self) -> None:
        await self._dispatcher.run()

    async def settle(self, seconds: float) -> None:
        """Wait until every message is answered, at most `seconds`."""
        await self._dispatcher.settle(seconds)

    def close(self) -> None:
        """Let running turns finish, and leave the other messages for the next start."""
        self._draining = True

    async def drain(self, seconds: float) -> None:
        self.close()
        await self._dispatcher.settle(seconds)

    def _is_open(self, lane: Lane) -> bool:
        return lane.urgent or not self._draining  # a running turn may wait for /approve or /stop

    async def _waiting(self) -> list[Lane]:
        return [*filter(self._is_open, await inbox.lanes(self._household.db, self._platforms))]

    async def _work(self, lane: Lane) -> None:
        while self._is_open(lane) and (entry := await inbox.first(self._household.db, lane)):
            async with contextlib.AsyncExitStack() as held:
                if not lane.urgent:
                    await self._pace(entry)
                    if entry.attempts == SUSPECT_AFTER_CRASHES:
                        await held.enter_async_context(self._suspect)
                    await held.enter_async_context(self._slots)
                    await self._stagger()
                if self._is_open(lane):
                    await self._responder.respond(entry)

    async def _stagger(self) -> None:
        """A lone turn goes straight on. A crowd in step would all reach the model late."""
        await self._starting.acquire()
        asyncio.get_running_loop().call_later(STAGGER_SECONDS, self._starting.release)

    async def _reserve(self, person: str, per_second: float, burst: float) -> float:
        return self._rates.reserve(person, per_second, burst)

    async def _pace(self, entry: Entry) -> None:
        household, message = self._household, entry.message
        person = await household.people.find(message.address.platform, message.sender.id)
        limit = household.settings.limits.messages_per_minute
        if person is None or not (wait := await self.reserve(person.id, limit / 60, limit)):
            return
        slow_down = f"That is more than {limit} messages a minute. I will answer each in turn."
        hour = household.clock.now() // 3600
        async with household.db.transaction() as tx:
            await household.outbox.add(
                tx, message.address, Letter(text=slow_down), f"rate:{person.id}:{hour}"
            )
            await household.outbox.tell_owner(
                tx,
                f"rate:{person.id}",
                f"{describe(person.id, message.sender.name)} has reached the limit of {limit} "
                "messages a minute. The setting is limits.messages_per_minute.",
            )
        await household.clock.sleep(wait)


def _platform_of_turns(lane: Lane) -> str | None:
    # Urgent commands stay with the gateway: every worker may be busy waiting for an /approve.
    return None if lane.urgent else Address.parse(lane.address).platform
