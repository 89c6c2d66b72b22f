"""Hook events for messages and sessions."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from adapters.base import Outgoing
from agent.history.store import History
from agent.hooks.dispatch import HookEvent, Hooks, event_in
from agent.turn import Turn
from profiles.base.tasks import background

MAX_QUEUED_EVENTS = 1000
SHUTDOWN_SECONDS = 10

log = logging.getLogger(__name__)


class MessageHooks:
    """The observer that sends hooks the events of messages and sessions."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._queue: asyncio.Queue[HookEvent] = asyncio.Queue(MAX_QUEUED_EVENTS)

    @contextlib.asynccontextmanager
    async def receiving(self, turn: Turn, text: str) -> AsyncIterator[None]:
        """Wrap the handling of a message, which may move the conversation to another session."""
        hooks, before = self._hooks, turn.session
        await hooks.emit(event_in(turn, "message_received", text=text))
        yield
        if not hooks.wants("session_start", "session_end"):
            return
        after = await History(hooks.ctx.db, turn.profile).current(turn.identity.address)
        if after != before and before is not None:
            await hooks.emit(event_in(turn, "session_end", session=before))
        if after != before and after is not None:
            await hooks.emit(event_in(turn, "session_start", session=after))

    def delivered(self, outgoing: Outgoing) -> None:
        """Queued, so that a slow hook does not hold up the chat's next message."""
        if not self._hooks.wants("message_delivered"):
            return
        event = HookEvent(
            name="message_delivered",
            address=str(outgoing.address),
            text=outgoing.file.name if outgoing.file else outgoing.part.text,
            failed=outgoing.purpose == "failure",
        )
        try:
            self._queue.put_nowait(event)
        except asyncio.QueueFull:
            log.error("The message_delivered hooks are too slow, and have missed a message.")

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with background() as start:
            start(self._dispatch_queued())
            yield
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._queue.join(), SHUTDOWN_SECONDS)

    async def _dispatch_queued(self) -> None:
        while True:
            await self._hooks.emit(await self._queue.get())
            self._queue.task_done()
