"""Delivering one platform's obligations: in order within a chat, no chat waiting for another."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import assert_never

from adapters.base import (
    Acknowledged,
    Edits,
    FindsSends,
    Misconfigured,
    Outgoing,
    Part,
    Platform,
    Rejected,
    RetryLater,
    SendOutcome,
    Unavailable,
    Unknown,
)
from agent.history.posts import withdraw_note
from gateway.outbound import outbox
from gateway.outbound.outbox import Obligation
from gateway.outbound.parts import cut_up
from gateway.outbound.rate_limit import Traffic, backoff, refused_topic
from profiles.base import trace
from profiles.context import Household
from profiles.people.identity import Role
from profiles.store.outbox import outbox_topic
from profiles.store.queue import Dispatcher

# The wait after a doubt doubles each time, which lets the doubtful request land first, and keeps
# a platform that answers probes but fails sends from being sent copy after copy.
MAX_DOUBTS = 12
MAX_DOUBT_SECONDS = 600

log = logging.getLogger(__name__)


class Courier:
    def __init__(self, household: Household, platform: Platform, traffic: Traffic) -> None:
        self._household, self._platform, self._traffic = household, platform, traffic
        self._db, self._clock = household.db, household.clock
        self.on_delivered: Callable[[Outgoing], None] = lambda _: None
        self.dispatcher = Dispatcher(
            self._db, self._clock, outbox_topic(platform.name), self._chats, self._deliver_to
        )

    async def _chats(self) -> list[str]:
        return await outbox.chats_owed(self._db, self._platform.name)

    async def _deliver_to(self, chat: str) -> None:
        pauses = backoff()
        while obligation := await outbox.next_owed(self._db, self._platform.name, chat):
            if obligation.in_flight:
                await self._record(obligation, Unknown("interrupted while sending"))
            elif outcome := await self._check_sender(obligation) or await self._send(obligation):
                # Forgetting how a send ended would make it a doubt, and perhaps a copy.
                await self._household.outlast(self._record, obligation, outcome)
                if isinstance(outcome, RetryLater) and not outcome.after:
                    self._traffic.may_be_down = True
                    await self._traffic.pause(next(pauses))

    async def _check_sender(self, obligation: Obligation) -> RetryLater | Rejected | None:
        """Why a member's letter to a group cannot go. They may have left while it waited."""
        household, sender, outgoing = self._household, obligation.sender, obligation.outgoing
        if not sender or ((who := await household.people.get(sender)) and who.role is Role.OWNER):
            return None
        try:
            if await household.audiences.may_post(sender, obligation.profile, outgoing.address):
                return None
        except Unavailable as error:
            return RetryLater(str(error), error.after)
        await withdraw_note(household, outgoing.address, outgoing.key)
        return Rejected(f"its sender, {sender}, is no longer in that chat")

    async def _send(self, obligation: Obligation) -> SendOutcome | None:
        ready = await self._fitted(obligation)
        return await self._attempt(ready) if ready else None

    async def _fitted(self, obligation: Obligation) -> Obligation | None:
        """As one part that can be sent. None if it has been replaced by several."""
        if obligation.is_cut:
            return obligation
        whole = obligation.outgoing
        match await cut_up(self._platform, whole, self._household.redact):
            case [Part() as part], buttons:  # stored as the send begins, which spares a commit
                outgoing = replace(whole, part=part, buttons=tuple(buttons))
                return replace(obligation, outgoing=outgoing, is_cut=True)
            case pieces, buttons:
                await outbox.cut(self._db, obligation, pieces, buttons)
        return None

    async def _attempt(self, obligation: Obligation) -> SendOutcome | None:
        """None if it was dropped while it waited."""
        outgoing, traffic = obligation.outgoing, self._traffic
        await self._wait_for_an_opening(obligation)
        if obligation.doubts and not obligation.retracts:
            after = await outbox.last_acknowledgement(self._db, outgoing.address)
            try:
                if found := await self._look_for(obligation, after):
                    return found
            except Unavailable as error:
                return RetryLater(str(error), error.after)
            except Exception as error:  # noqa: BLE001 - a marked copy is better than a loss
                about = {"run": obligation.run}
                log.info("Outbox row %s may be a repeat: %r", obligation.id, error, extra=about)
                outgoing = replace(outgoing, possible_repeat=True)
        if not obligation.retracts:
            await traffic.wait_for_turn(outgoing)
        await traffic.wait_out_hold(outgoing.address.chat)
        if not await outbox.begin(self._db, obligation, self._clock.now()):
            return None
        try:
            if obligation.retracts and isinstance(self._platform, Edits):
                return await self._platform.delete(outgoing.address, obligation.retracts)
            await traffic.keep_to_rate()
            return await self._platform.send(outgoing)
        except Exception as error:  # an adapter's fault says nothing of whether it was sent
            log.exception("Sending to %s failed", outgoing.address, extra={"run": obligation.run})
            return Unknown(type(error).__name__)

    async def _wait_for_an_opening(self, obligation: Obligation) -> None:
        if obligation.doubts:
            await self._clock.sleep(min(2**obligation.doubts, MAX_DOUBT_SECONDS))
        await self._traffic.wait_out_hold(obligation.outgoing.address.chat)
        # A send into a known outage would only make a doubt, and so a marked copy.
        if obligation.doubts or self._traffic.may_be_down:
            await self._traffic.wait_until_up()

    async def _look_for(self, obligation: Obligation, after: str) -> Acknowledged | None:
        if not isinstance(self._platform, FindsSends):
            raise Misconfigured("The platform has no history to look in.")
        return await self._platform.find(obligation.outgoing, obligation.first_tried_at, after)

    def _delivered(self, obligation: Obligation, outcome: Acknowledged) -> None:
        chat, row, receipt = obligation.outgoing.address, obligation.id, outcome.message_id
        trace.note(obligation.run, "delivered", chat=chat, outbox=row, acknowledgement=receipt)
        self.on_delivered(obligation.outgoing)

    async def _record(self, obligation: Obligation, outcome: SendOutcome) -> None:
        if isinstance(outcome, Acknowledged):
            await outbox.deliver(self._db, obligation, outcome.message_id)
            return None if obligation.retracts else self._delivered(obligation, outcome)
        address, why = obligation.outgoing.address, self._household.redact(outcome.reason)
        if isinstance(outcome, Unknown) and obligation.doubts + 1 >= MAX_DOUBTS:
            why = f"no send was confirmed in {MAX_DOUBTS} tries ({why})"
            outcome = Rejected(why)
        if isinstance(outcome, Rejected) and obligation.retracts:
            return await outbox.deliver(self._db, obligation, obligation.retracts)  # nothing owed
        what = (obligation.id, address, type(outcome).__name__, why)
        log.info("Outbox row %s to %s: %s: %s", *what, extra={"run": obligation.run})
        async with self._db.transaction() as tx:
            match outcome:
                case RetryLater(after=after, bad_token=bad_token):
                    await outbox.put_back(tx, obligation, why, doubt=False)
                    if bad_token:
                        tx.signal(refused_topic(address.platform))
                    if after:
                        await self._traffic.hold(tx, address.chat, after)
                case Unknown():
                    self._traffic.may_be_down = True
                    await outbox.put_back(tx, obligation, why, doubt=True)
                case Rejected(chat_gone=chat_gone):
                    await outbox.bury(tx, obligation, why, whole_chat=chat_gone)
                    await self._household.outbox.tell_owner(
                        tx,
                        f"dead:{address.platform}:{address.chat}",
                        f"A message to {address} could not be delivered: {why.rstrip('.')}. "
                        "It is kept: see `hermes outbox`, and then `hermes outbox retry`.",
                    )
                case _:
                    assert_never(outcome)
        return None
