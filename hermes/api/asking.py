"""Putting a program's question to the home, as a client of the terminal platform."""

import asyncio
import contextlib
import functools
import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from adapters.terminal.client import Arrival, Client
from agent.extensions.calling import Caller
from profiles.errors import HermesError

PARTING_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass
class Question:
    text: str
    caller: Caller
    on_notice: Callable[[str], object]
    on_approval: Callable[[str], object] | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _asides: set[str] = field(default_factory=set)  # our own /approve, /deny and /stop

    async def put(self, client: Client) -> Arrival:
        """The answer. Asked again after a lost connection, it is still answered only once."""
        client.say(self.text, steers=False, message_id=self.id)
        try:
            return await self._answer(client)
        except asyncio.CancelledError:
            self._asides |= {self.id, client.say("/stop", steers=False)}
            with contextlib.suppress(TimeoutError, HermesError):
                await asyncio.wait_for(self._answer(client), PARTING_SECONDS)
            raise

    async def _answer(self, client: Client) -> Arrival:
        answer = None
        while answer is None or self._asides:
            arrival = await client.receive(lambda _: None)
            commands = [button.command for button in arrival.buttons]
            if arrival.purpose != "notice" and arrival.reply_to in (self.id, *self._asides):
                self._asides.discard(arrival.reply_to)
                answer = arrival if arrival.reply_to == self.id else answer
            elif arrival.purpose == "notice" and commands and commands[-1].startswith("/deny "):
                verdict = commands[0] if await self._approves(arrival.text) else commands[-1]
                self._asides.add(client.say(verdict, steers=False))
            else:
                await self._call(self.on_notice, arrival.text)
        return answer

    async def _approves(self, text: str) -> bool:
        question = text.rpartition("\n\nAnswer within")[0] or text
        if self.on_approval is None:
            await self._call(self.on_notice, f"Denied, as there is no on_approval: {question}")
            return False
        return await self._call(self.on_approval, question) is True

    async def _call(self, callback: Callable[[str], object], text: str) -> object:
        try:
            return await self.caller.call(functools.partial(callback, text))
        except Exception:  # the turn goes on, and nothing has been approved
            log.exception("A callback of the program failed")
            return None
