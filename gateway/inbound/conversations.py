"""Answering the inbox: in order within a conversation, conversations side by side."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Collection

from gateway.inbound import inbox
from gateway.inbound.access import describe
from gateway.inbound.handler import Responder
from gateway.inbound.inbox import Entry, Lane
from gateway.outbound.rate_limit import Buckets
from profiles.base.fair_share import FairShare
from profiles.context import Household
from profiles.crash_loops import Suspects
from profiles.people.directory import Person
from profiles.people.identity import Address
from profiles.store.outbox import Letter
from profiles.store.queue import Dispatcher, Shared

STAGGER_SECONDS = 0.012


class Lanes:
    def __init__(
        self,
        household: Household,
        responder: Responder,
        platforms: Collection[str],
        suspects: Suspects,
    ) -> None:
        self._household, self._responder, self._suspects = household, responder, suspects
        self._slots = FairShare(household.settings.limits.conversations)
        self._rates = Buckets(household.clock)
        self.reserve: Callable[[str, float, float], Awaitable[float]] = self._reserve
        self._starting = asyncio.Lock()
        self.dispatcher: Dispatcher[Lane] = Dispatcher(
            household.db,
            household.clock,
            inbox.INBOX_TOPIC,
            functools.partial(inbox.lanes, household.db, platforms),
            self._work,
            is_urgent=lambda lane: lane.urgent,  # a running turn may wait for /approve or /stop
        )
        self.shared = Shared(
            "chat", self.dispatcher, platforms, _platform_of_turns, self._person_of
        )

    async def _work(self, lane: Lane) -> None:
        db, is_open = self._household.db, self.dispatcher.is_open
        while is_open(lane) and (entry := await inbox.current(db, lane)):
            async with contextlib.AsyncExitStack() as held:
                if not lane.urgent:
                    person = await self._sender_of(entry)
                    if person and not entry.resumes:
                        await self._pace(entry, person)
                    excuse = functools.partial(inbox.excuse, db, entry)
                    await held.enter_async_context(
                        self._suspects.isolating(entry.attempts, excuse, excused=entry.excused)
                    )
                    await held.enter_async_context(self._slots.slot(_holder(person)))
                    await self._stagger()
                if is_open(lane):
                    await self._responder.respond(entry)

    async def _sender_of(self, entry: Entry) -> Person | None:
        message = entry.message
        return await self._household.people.find(message.address.platform, message.sender.id)

    async def _person_of(self, lane: Lane) -> str:
        entry = await inbox.current(self._household.db, lane)
        return _holder(await self._sender_of(entry) if entry else None)

    async def _stagger(self) -> None:
        """A lone turn goes straight on. A crowd in step would all reach the model late."""
        await self._starting.acquire()
        asyncio.get_running_loop().call_later(STAGGER_SECONDS, self._starting.release)

    async def _reserve(self, person: str, per_second: float, burst: float) -> float:
        return self._rates.reserve(person, per_second, burst)

    async def _pace(self, entry: Entry, person: Person) -> None:
        household, message = self._household, entry.message
        limit = household.settings.limits.messages_per_minute
        if not (wait := await self.reserve(person.id, limit / 60, limit)):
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


def _holder(person: Person | None) -> str:
    return person.id if person else "(strangers)"  # who have one share between them


def _platform_of_turns(lane: Lane) -> str | None:
    # Urgent commands stay with the gateway: every worker may be busy waiting for an /approve.
    return None if lane.urgent else Address.parse(lane.address).platform
