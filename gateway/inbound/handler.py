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
from agent.turn import Answer, Ending, IterationBudget, Turn, TurnParked
from gateway.commands.registry import CommandCall, Commands, Response
from gateway.inbound import inbox, waits
from gateway.inbound.access import Doorkeeper
from gateway.inbound.compose import Composer
from gateway.inbound.inbox import Entry
from gateway.outbound.progress import showing_progress
from gateway.supervisor import Link
from profiles.base import trace
from profiles.context import Household
from profiles.crash_loops import is_to_blame
from profiles.people.directory import Person
from profiles.profile import Profile
from profiles.store.database import StoreError, Transaction
from profiles.store.outbox import Letter

ShowProgress = Callable[[Household, Link, Turn], AbstractAsyncContextManager[None]]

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

    entry: Entry
    link: Link
    turn: Turn
    latest: Entry = field(init=False)  # the last of the entries that the turn has taken in

    def __post_init__(self) -> None:
        self.latest = self.entry


def _unwatched(turn: Turn, text: str) -> AbstractAsyncContextManager[object]:
    return contextlib.nullcontext()


@dataclass
class Responder:
    household: Household
    agent: Agent
    commands: Commands
    composer: Composer
    doorkeeper: Doorkeeper
    links: Mapping[str, Link]
    # Entered while a message, whose text it is given, is taken into a turn.
    receiving: Callable[[Turn, str], AbstractAsyncContextManager[object]] = _unwatched
    show_progress: ShowProgress = showing_progress

    async def respond(self, entry: Entry) -> None:
        db, message = self.household.db, entry.message
        person = await self.household.people.find(message.address.platform, message.sender.id)
        if person is None:
            async with db.transaction() as tx:
                await self.doorkeeper.answer(tx, message)
                await self.agent.journal.discard(tx, entry.run)  # if revoked in mid-turn
                await inbox.finish(tx, entry)
            trace.note(entry.run, "turned away")
            return
        try:
            await self._attempt(entry, person)
        except asyncio.CancelledError:
            with contextlib.suppress(StoreError):
                await inbox.forgive(db, entry)
            raise
        except Exception as error:  # a message always gets an answer, if only later
            if isinstance(error, StoreError) or getattr(error, "errno", None) in _NO_ROOM:
                await self.household.outlast(inbox.forgive, db, entry)
                raise
            await self._reply(entry, Response(explain_failure(entry.run, error).text, failed=True))

    async def _attempt(self, entry: Entry, person: Person) -> None:
        link = self.links[entry.message.address.platform]
        turn = await self._turn_for(entry, person, link)
        exchange = _Exchange(entry, link, turn)
        if is_to_blame(entry.attempts, excused=entry.excused):
            return await self._set_aside(exchange)
        with self.household.db.signals.listen(entry.stop_topic, turn.stop):
            if await inbox.begin(self.household.db, entry):
                turn.stop.set()
            async with self.show_progress(self.household, link, turn):
                if not (asks := bool(turn.messages)):
                    async with self.receiving(turn, entry.message.text):
                        asks = await self._open(exchange)
                if asks:
                    await self._converse(exchange)
        return None

    async def _turn_for(self, entry: Entry, person: Person, link: Link) -> Turn:
        household, message = self.household, entry.message
        address = message.address
        command = self.commands.named_in(message.text)
        stops = command is not None and command.name == "stop"
        if not message.private:
            await household.people.catch_up_on_moved_chats()
            if not stops:
                await household.audiences.outlast(household.audiences.refresh, address)
        name = message.sender.name
        identity = await household.people.identify(person, name, address, message.private)
        if stops:  # even if the profile broke while the turn ran
            profile = Profile(identity.profile, household.home)
        else:
            profile = await household.profiles.open(identity.profile, message.folder)
        instructions = (
            link.platform.capabilities.hint,
            "" if message.private else "This is a group chat: each message names its speaker.",
            IN_AN_EDITOR.format(message.folder) if message.folder else "",
            household.people.channel(address).prompt,
        )
        turn = Turn(
            key=entry.run,
            kind="chat",
            identity=identity,
            profile=profile,
            started_at=household.clock.now(),
            iterations=IterationBudget(household.settings.limits.iterations),
            session=await History(household.db, profile).current(address),
            instructions="\n".join(filter(None, instructions)),
            may_wait_for=waits.allowed_for(message),
            after_crash=entry.attempts > 0,
        )
        await self.agent.journal.restore(turn)
        return turn

    async def _open(self, exchange: _Exchange) -> bool:
        """Give the turn its first messages, or else answer without one and return False."""
        entry, turn = exchange.entry, exchange.turn
        response = await self.commands.run(CommandCall(turn, entry))
        if response is None:
            composed = await self.composer.compose(
                exchange.link.platform, entry.message, turn, with_thread=turn.session is None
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
                    history = History(self.household.db, turn.profile)
                    turn.session = await history.begin(tx, turn.identity.address, turn.started_at)
                if response.write:
                    await response.write(tx)
                await self._notify(tx, turn, response.text)
        return True

    async def _converse(self, exchange: _Exchange) -> None:
        turn, clock = exchange.turn, self.household.clock
        turn.steer = functools.partial(self._take_in_more, exchange)
        capabilities = exchange.link.platform.capabilities
        while not turn.parked and inbox.may_continue(exchange.latest.message, capabilities):
            settled = exchange.latest.received_at + inbox.SETTLE_SECONDS
            await clock.wait(turn.stop, settled - clock.now())
            if not await turn.steer():
                break
        try:
            answer = waits.too_late(turn) or await self.agent.run(turn)
        except TurnParked as wait:
            await self.household.outlast(waits.park, self.household, exchange.entry, wait)
            return
        if answer is STOPPED:
            close_open_calls(turn)  # no message may stand between a call and its result
            await turn.steer()
        elif answer.failed:
            answer = replace(answer, buttons=waits.retry_buttons(exchange.entry))
        try:
            await self._conclude(exchange, answer)
        except StoreError:  # the answer is paid for, so it is held until it can be stored
            await self.household.outlast(self._conclude_unless_done, exchange, answer)

    async def _conclude(self, exchange: _Exchange, answer: Answer) -> None:
        async with self.household.db.transaction() as tx:
            await self.agent.conclude(tx, exchange.turn, answer)
            await self._post(tx, exchange, answer)
            await inbox.finish(tx, exchange.entry)

    async def _conclude_unless_done(self, exchange: _Exchange, answer: Answer) -> None:
        # A commit whose reply was lost on the network has gone through.
        if await inbox.is_open(self.household.db, exchange.entry):
            await self._conclude(exchange, answer)

    async def _take_in_more(self, exchange: _Exchange) -> bool:
        """Move the asker's further messages from the inbox into the running turn."""
        turn, platform = exchange.turn, exchange.link.platform
        before = len(turn.messages)
        for later in await inbox.from_same_sender(
            self.household.db, exchange.entry.message, after=exchange.entry.id
        ):
            if not await self._belongs(exchange, later):
                break
            async with self.receiving(turn, later.message.text):
                composed = await self.composer.compose(platform, later.message, turn)
            async with self.agent.journal.saving(turn, composed.said) as tx:
                await self._notify(tx, turn, composed.problems)
                await inbox.finish(tx, later)
            exchange.latest = later
            trace.note(later.run, "joined", into=turn.key)
        return len(turn.messages) > before

    async def _belongs(self, exchange: _Exchange, later: Entry) -> bool:
        message, turn = later.message, exchange.turn
        if not message.steers or self.commands.looks_like_one(message.text):
            return False
        if turn.stop.is_set():
            return await inbox.is_stopping(self.household.db, later)
        # What was waiting before the turn began is a question of its own.
        return later.received_at > turn.started_at or inbox.continues(
            exchange.latest.message, message, exchange.link.platform.capabilities
        )

    async def _set_aside(self, exchange: _Exchange) -> None:
        entry, turn = exchange.entry, exchange.turn
        answer = Answer(SET_ASIDE.format(entry.attempts), Ending.REFUSED)
        async with self.household.db.transaction() as tx:
            await self.agent.conclude(tx, turn, answer)
            await self._post(tx, exchange, answer)
            await inbox.set_aside(tx, entry)
            await self.household.outbox.tell_owner(
                tx,
                "set aside",
                f"The gateway died {entry.attempts} times while answering a message in "
                f"{entry.message.address}, which is now set aside as {entry.run}. "
                "Check its log and the machine's memory.",
            )

    async def _post(self, tx: Transaction, exchange: _Exchange, answer: Answer) -> None:
        message, turn = exchange.entry.message, exchange.turn
        letter = Letter(
            text=answer.text,
            buttons=answer.buttons,
            purpose="failure" if answer.failed else "answer",
            reply_to=message.id,
            profile=turn.profile.name,
            run=turn.key,
        )
        await self.household.outbox.add(tx, message.address, letter)

    async def _notify(self, tx: Transaction, turn: Turn, text: str) -> None:
        letter = Letter(text=text, profile=turn.profile.name)
        await self.household.outbox.add(tx, turn.identity.address, letter)

    async def _reply(self, entry: Entry, response: Response, profile: str = "") -> None:
        async with self.household.db.transaction() as tx:
            said = await response.write(tx) if response.write else None
            letter = Letter(
                text=response.text if said is None else said,
                buttons=response.buttons,
                files=response.files,
                purpose="failure" if response.failed else "answer",
                reply_to=entry.message.id,
                profile=profile,
                run=entry.run,
            )
            await self.household.outbox.add(tx, entry.message.address, letter)
            await self.agent.journal.discard(tx, entry.run)
            await inbox.finish(tx, entry)
        command = self.commands.named_in(entry.message.text)
        name = command.name if command else ""
        trace.note(entry.run, "replied", command=name, failed=response.failed, text=letter.text)
