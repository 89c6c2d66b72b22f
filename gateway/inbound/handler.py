"""Answering one inbox entry, with a command or with a turn of the agent."""

import asyncio
import contextlib
import errno
import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace

from agent.agent import STOPPED, Agent, explain_failure
from agent.executor import close_open_calls
from agent.history.store import History
from agent.turn import Answer, Ending, Turn, TurnParked
from gateway.commands.registry import CommandCall, CommandRegistry, Response
from gateway.inbound import inbox, waits
from gateway.inbound.access import Pairing
from gateway.inbound.compose import MessageComposer
from gateway.inbound.inbox import InboxItem
from gateway.observers import MessageObservers
from gateway.supervisor import PlatformSupervisor
from profiles.base import trace
from profiles.context import HomeContext
from profiles.crash_loops import is_crash_loop
from profiles.people.directory import Person
from profiles.profile import Profile
from profiles.store.database import StoreError, Transaction
from profiles.store.outbox import OutboxMessage

ShowProgress = Callable[[HomeContext, PlatformSupervisor, Turn], AbstractAsyncContextManager[None]]

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
IN_AN_EDITOR = (
    "The person writes from an editor that has {} open. Relative paths and commands start there, "
    "and your own workspace is ~."
)
SET_ASIDE = (
    "I was interrupted {} times while working on this message, so I have set it aside. "
    "Some of it may have been done. Send it again if you want me to try once more."
)


@dataclass
class _Exchange:
    """An entry while it is being answered."""

    entry: InboxItem
    supervisor: PlatformSupervisor
    turn: Turn
    latest: InboxItem = field(init=False)  # the last of the entries that the turn has taken in

    def __post_init__(self) -> None:
        self.latest = self.entry


@dataclass
class MessageHandler:
    ctx: HomeContext
    agent: Agent
    commands: CommandRegistry
    composer: MessageComposer
    pairing: Pairing
    supervisors: Mapping[str, PlatformSupervisor]
    observers: MessageObservers
    show_progress: ShowProgress

    async def respond(self, entry: InboxItem) -> None:
        db, message = self.ctx.db, entry.message
        person = await self.ctx.people.find(message.address.platform, message.sender.id)
        if person is None:
            async with db.transaction() as tx:
                await self.pairing.answer(tx, message)
                await self.agent.journal.discard(tx, entry.run)  # if revoked in mid-turn
                await inbox.finish(tx, entry)
            trace.event(entry.run, "turned away")
            return
        try:
            await self._attempt(entry, person)
        except asyncio.CancelledError:
            with contextlib.suppress(StoreError):
                await inbox.undo_attempt(db, entry)
            raise
        except Exception as error:  # a message always gets an answer, if only later
            if isinstance(error, StoreError) or getattr(error, "errno", None) in _NO_ROOM:
                await self.ctx.retry_on_store_error(inbox.undo_attempt, db, entry)
                raise
            await self._reply(entry, Response(explain_failure(entry.run, error).text, failed=True))

    async def _attempt(self, entry: InboxItem, person: Person) -> None:
        supervisor = self.supervisors[entry.message.address.platform]
        turn = await self._turn_for(entry, person, supervisor)
        exchange = _Exchange(entry, supervisor, turn)
        if is_crash_loop(entry.attempts, extra_attempts=entry.excused):
            return await self._set_aside(exchange)
        with self.ctx.db.signals.listen(entry.stop_topic, turn.stop):
            if await inbox.begin(self.ctx.db, entry):
                turn.stop.set()
            async with self.show_progress(self.ctx, supervisor, turn):
                if not (asks := bool(turn.messages)):
                    async with self.observers.receiving(turn, entry.message.text):
                        asks = await self._open(exchange)
                if asks:
                    await self._converse(exchange)
        return None

    async def _turn_for(
        self, entry: InboxItem, person: Person, supervisor: PlatformSupervisor
    ) -> Turn:
        ctx, message = self.ctx, entry.message
        address = message.address
        command = self.commands.named_in(message.text)
        stops = command is not None and command.name == "stop"
        if not message.private:
            await ctx.people.catch_up_on_moved_chats()
            if not stops:
                await ctx.audiences.retry_until_reachable(ctx.audiences.refresh, address)
        name = message.sender.name
        identity = await ctx.people.identify(person, name, address, message.private)
        if stops:  # even if the profile broke while the turn ran
            profile = Profile(identity.profile, ctx.home)
        else:
            profile = await ctx.profiles.open(identity.profile, message.folder)
        instructions = (
            supervisor.platform.capabilities.hint,
            "" if message.private else "This is a group chat: each message names its speaker.",
            IN_AN_EDITOR.format(message.folder) if message.folder else "",
            ctx.people.channel(address).prompt,
        )
        turn = Turn(
            key=entry.run,
            kind="chat",
            identity=identity,
            profile=profile,
            session=await History(ctx.db, profile).current(address),
            instructions="\n".join(filter(None, instructions)),
            may_wait_for=waits.allowed_for(message),
            after_crash=entry.attempts > 0,
        )
        return await self.agent.open_turn(turn)

    async def _open(self, exchange: _Exchange) -> bool:
        """Give the turn its first messages, or else answer without one and return False."""
        entry, turn = exchange.entry, exchange.turn
        response = await self.commands.run(CommandCall(turn, entry))
        if response is None:
            composed = await self.composer.compose(
                exchange.supervisor.platform, entry.message, turn, with_thread=turn.session is None
            )
            said = [composed.said] if composed.said else []
            response = Response(composed.problems, ask=said, failed=not said)
        if not response.ask:
            await self._reply(entry, response, turn.profile.name)
            return False
        turn.messages += response.ask
        if turn.session is None or response.write or response.text:
            async with self.agent.journal.saving(turn) as tx:
                if turn.session is None:
                    history = History(self.ctx.db, turn.profile)
                    turn.session = await history.begin(tx, turn.identity.address, turn.started_at)
                if response.write:
                    await response.write(tx)
                await self._notify(tx, turn, response.text)
        return True

    async def _converse(self, exchange: _Exchange) -> None:
        turn, clock = exchange.turn, self.ctx.clock
        turn.steer = functools.partial(self._take_in_more, exchange)
        capabilities = exchange.supervisor.platform.capabilities
        while not turn.parked and inbox.may_continue(exchange.latest.message, capabilities):
            settled = exchange.latest.received_at + inbox.SETTLE_SECONDS
            await clock.wait(turn.stop, settled - clock.now())
            if not await turn.steer():
                break
        try:
            answer = waits.too_late(turn) or await self.agent.run(turn)
        except TurnParked as wait:
            await self.ctx.retry_on_store_error(waits.park, self.ctx, exchange.entry, wait)
            return
        if answer is STOPPED:
            close_open_calls(turn)  # no message may stand between a call and its result
            await turn.steer()
        elif answer.failed:
            answer = replace(answer, buttons=waits.retry_buttons(exchange.entry))
        try:
            await self._conclude(exchange, answer)
        except StoreError:  # the answer is paid for, so it is held until it can be stored
            await self.ctx.retry_on_store_error(self._conclude_unless_done, exchange, answer)

    async def _conclude(self, exchange: _Exchange, answer: Answer) -> None:
        async with self.ctx.db.transaction() as tx:
            await self.agent.conclude(tx, exchange.turn, answer)
            await self._post(tx, exchange, answer)
            await inbox.finish(tx, exchange.entry)

    async def _conclude_unless_done(self, exchange: _Exchange, answer: Answer) -> None:
        # A commit whose reply was lost on the network has gone through.
        if await inbox.is_open(self.ctx.db, exchange.entry):
            await self._conclude(exchange, answer)

    async def _take_in_more(self, exchange: _Exchange) -> bool:
        """Move the asker's further messages from the inbox into the running turn."""
        turn, platform = exchange.turn, exchange.supervisor.platform
        before = len(turn.messages)
        for later in await inbox.from_same_sender(
            self.ctx.db, exchange.entry.message, after=exchange.entry.id
        ):
            if not await self._belongs(exchange, later):
                break
            async with self.observers.receiving(turn, later.message.text):
                composed = await self.composer.compose(platform, later.message, turn)
            async with self.agent.journal.saving(turn, composed.said) as tx:
                await self._notify(tx, turn, composed.problems)
                await inbox.finish(tx, later)
            exchange.latest = later
            trace.event(later.run, "joined", into=turn.key)
        return len(turn.messages) > before

    async def _belongs(self, exchange: _Exchange, later: InboxItem) -> bool:
        message, turn = later.message, exchange.turn
        if not message.steers or self.commands.looks_like_one(message.text):
            return False
        if turn.stop.is_set():
            return await inbox.is_stopping(self.ctx.db, later)
        # What was waiting before the turn began is a question of its own.
        return later.received_at > turn.started_at or inbox.continues(
            exchange.latest.message, message, exchange.supervisor.platform.capabilities
        )

    async def _set_aside(self, exchange: _Exchange) -> None:
        entry, turn = exchange.entry, exchange.turn
        answer = Answer(SET_ASIDE.format(entry.attempts), Ending.REFUSED)
        async with self.ctx.db.transaction() as tx:
            await self.agent.conclude(tx, turn, answer)
            await self._post(tx, exchange, answer)
            await inbox.quarantine(tx, entry)
            await self.ctx.outbox.notify_owner(
                tx,
                "set aside",
                f"The gateway died {entry.attempts} times while answering a message in "
                f"{entry.message.address}, which is now set aside as {entry.run}. "
                "Check its log and the machine's memory.",
            )

    async def _post(self, tx: Transaction, exchange: _Exchange, answer: Answer) -> None:
        message, turn = exchange.entry.message, exchange.turn
        outbox_message = OutboxMessage(
            text=answer.text,
            buttons=answer.buttons,
            purpose="failure" if answer.failed else "answer",
            reply_to=message.id,
            profile=turn.profile.name,
            run=turn.key,
        )
        await self.ctx.outbox.add(tx, message.address, outbox_message)

    async def _notify(self, tx: Transaction, turn: Turn, text: str) -> None:
        outbox_message = OutboxMessage(text=text, profile=turn.profile.name)
        await self.ctx.outbox.add(tx, turn.identity.address, outbox_message)

    async def _reply(self, entry: InboxItem, response: Response, profile: str = "") -> None:
        async with self.ctx.db.transaction() as tx:
            said = await response.write(tx) if response.write else None
            outbox_message = OutboxMessage(
                text=response.text if said is None else said,
                buttons=response.buttons,
                files=response.files,
                purpose="failure" if response.failed else "answer",
                reply_to=entry.message.id,
                profile=profile,
                run=entry.run,
            )
            await self.ctx.outbox.add(tx, entry.message.address, outbox_message)
            await self.agent.journal.discard(tx, entry.run)
            await inbox.finish(tx, entry)
        command = self.commands.named_in(entry.message.text)
        name = command.name if command else ""
        trace.event(
            entry.run, "replied", command=name, failed=response.failed, text=outbox_message.text
        )
