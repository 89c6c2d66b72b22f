"""Long polling: an update is confirmed to Telegram only once the gateway has stored it."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from dataclasses import replace

from telegram.error import Conflict, TelegramError

from adapters.base import Host, Inbound, Message
from adapters.telegram import commands
from adapters.telegram.api import MESSAGES, POLLS, Api
from adapters.telegram.content import Json, Me
from adapters.telegram.decode import UPDATE_KINDS, decode
from adapters.telegram.errors import listen_failure
from profiles.base.clock import Clock
from profiles.base.tasks import ungrouped

log = logging.getLogger(__name__)

_POLL_SECONDS = int(POLLS.seconds) - 10  # leaves the answer time to arrive
_PAGE = 100  # updates in one answer


class Connection:
    """The long-polling loop, which hands each batch of updates to the gateway."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._had_conflict = False

    async def run(self, host: Host) -> None:
        try:
            with ungrouped():
                async with asyncio.TaskGroup() as tasks:
                    await self._poll(host, tasks)
        except TelegramError as error:
            self._had_conflict = isinstance(error, Conflict)
            raise listen_failure(error, self._api.redact) from None

    async def _poll(self, host: Host, tasks: asyncio.TaskGroup) -> None:
        me = await self._identify()
        await self._api.call("deleteWebhook", {"drop_pending_updates": False})
        tasks.create_task(commands.register(self._api, host, me))
        # The first poll returns at once, so that health is known early. But the newest poll
        # always wins, so after a conflict only one that is left to finish proves anything.
        wait = _POLL_SECONDS if self._had_conflict else 0
        offset, live = None, False
        while True:
            arguments = {"offset": offset, "timeout": wait, "allowed_updates": UPDATE_KINDS}
            updates = await self._api.call("getUpdates", arguments, POLLS)
            if events := self._decode(updates, me, host, live):
                await host.receive(events)
            host.alive()
            live |= len(updates) < _PAGE  # nothing is left that waited for the connection
            for update in updates:
                match update:
                    case {"callback_query": {"id": press_id}}:
                        tasks.create_task(self._stop_spinner(press_id))
            # An offset is used once: after a quiet week, Telegram's ids can start lower.
            offset = updates[-1]["update_id"] + 1 if updates else None
            wait, self._had_conflict = _POLL_SECONDS, False

    async def _identify(self) -> Me:
        match await self._api.call("getMe"):
            case {"id": int(number), "username": str(username)}:
                return Me(number, username)
        raise TelegramError("Invalid server response")

    def _decode(self, updates: Sequence[Json], me: Me, host: Host, live: bool) -> list[Inbound]:
        events = []
        for update in updates:
            try:
                if event := decode(update, me, host.commands, self._clock.now()):
                    events.append(
                        replace(event, live=live) if isinstance(event, Message) else event
                    )
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                log.warning("Skipped unreadable Telegram update %s: %r", update["update_id"], error)
        return events

    async def _stop_spinner(self, press_id: str) -> None:
        with contextlib.suppress(TelegramError):  # an old press can no longer be answered
            answer = {"callback_query_id": press_id}
            await self._api.call("answerCallbackQuery", answer, MESSAGES)
