"""A home that runs inside a program, and the program's questions to it."""

import asyncio
import contextlib
import functools
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field

from adapters.registry import chat_platforms
from adapters.terminal.client import Arrival, Client
from agent.hooks.user_code import UserCodeRunner
from gateway.outbound import outbox
from gateway.process_role import ProcessRole
from hermes.api.platform import PluginPlatform
from hermes.runtime.app import DELIVERY_SECONDS, TURN_SECONDS, App, Extensions
from hermes.runtime.serve import run_app, wind_down
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.people.directory import TERMINAL
from profiles.settings.schema import Settings

POLL_SECONDS = 0.2
STOP_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunningApp:
    """An app, the task that runs it, and the event that ends that task."""

    app: App
    task: asyncio.Task[None]
    stop: asyncio.Event


class EmbeddedHome:
    """A home that is open while the program uses it. Its coroutines all run on one loop."""

    def __init__(
        self, home: Home, prepare: Callable[[bool], Awaitable[tuple[Settings, Extensions]]]
    ) -> None:
        self._home, self._prepare = home, prepare
        self._lock = asyncio.Lock()
        self._uses = 0
        self.running: RunningApp | None = None
        self.holds = 0  # open `with agent:` blocks
        self.serving = False
        self.stale = False  # more has been registered since it was opened

    @contextlib.asynccontextmanager
    async def using(self) -> AsyncIterator[RunningApp]:
        """Raises HomeInUse."""
        async with self._lock:
            if self.running and (self.running.task.done() or (self.stale and not self._uses)):
                await self._close()
            running = self.running or await self._open(serving=False)
            self._uses += 1
        try:
            yield running
        finally:
            self._uses -= 1
            await self.release()

    async def release(self) -> None:
        async with self._lock:
            if not (self._uses or self.holds or self.serving):
                await self._close()

    async def serve(self) -> None:
        """Run the whole gateway until cancelled."""
        async with self._lock:
            if self._uses or self.serving:
                raise HermesError("This agent is in use. Call serve() once, before anything else.")
            await self._close()
            self.serving = True
            try:
                running = await self._open(serving=True)
            finally:
                self.serving = self.running is not None
        try:
            await asyncio.wait([running.task])
        finally:
            async with self._lock:
                self.serving = False
                await self._close()

    async def _open(self, *, serving: bool) -> RunningApp:
        self.stale = False
        settings, extensions = await self._prepare(serving)
        opened, stop = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def hold() -> None:
            clock, role = Clock(), ProcessRole.GATEWAY if serving else ProcessRole.ALONE
            platforms = chat_platforms(settings, clock) if serving else ()
            async with run_app(
                self._home, settings, clock, platforms, role=role, extensions=extensions
            ) as app:
                opened.set_result(app)
                await stop.wait()
                await (wind_down(app) if serving else _finish(app))

        # A task of its own, since a task group must be left by the task that entered it.
        task = asyncio.create_task(hold())
        try:
            await asyncio.wait([opened, task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            raise
        if task.done():
            task.result()
        self.running = RunningApp(opened.result(), task, stop)
        return self.running

    async def _close(self) -> None:
        if running := self.running:
            running.stop.set()
            try:
                await running.task
            finally:
                self.running = None


async def _finish(app: App) -> None:
    """Answer what the program has handed in, and record what it has been given."""
    runner = app.runner
    platforms = (each.platform for each in runner.supervisors.values())
    adapters = [each for each in platforms if isinstance(each, PluginPlatform)]
    await asyncio.gather(*(adapter.settle(TURN_SECONDS) for adapter in adapters))
    await runner.conversations.dispatcher.wait_until_idle(TURN_SECONDS)
    for adapter in adapters:
        await runner.supervisors[adapter.name].courier.dispatcher.wait_until_idle(DELIVERY_SECONDS)
    # Not one long wait, which messages for an absent terminal would use up every time.
    for _ in range(round(DELIVERY_SECONDS / POLL_SECONDS)):
        await runner.drain(turns=0, deliveries=POLL_SECONDS)
        if not await outbox.is_sending(app.ctx.db, TERMINAL):
            break


@dataclass
class PendingQuestion:
    """One message from the program, with the notices and approvals that precede its answer."""

    text: str
    user_code: UserCodeRunner
    on_notice: Callable[[str], object]
    on_approval: Callable[[str], object] | None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    _command_ids: set[str] = field(default_factory=set)  # of our own /approve, /deny and /stop

    async def ask(self, client: Client) -> Arrival:
        """The answer. Asked again after a lost connection, it is still answered only once."""
        client.say(self.text, steers=False, message_id=self.id)
        try:
            return await self._answer(client)
        except asyncio.CancelledError:
            self._command_ids |= {self.id, client.say("/stop", steers=False)}
            with contextlib.suppress(TimeoutError, HermesError):
                await asyncio.wait_for(self._answer(client), STOP_SECONDS)
            raise

    async def _answer(self, client: Client) -> Arrival:
        answer = None
        while answer is None or self._command_ids:
            arrival = await client.receive(lambda _: None)
            commands = [button.command for button in arrival.buttons]
            if arrival.purpose != "notice" and arrival.reply_to in (self.id, *self._command_ids):
                self._command_ids.discard(arrival.reply_to)
                answer = arrival if arrival.reply_to == self.id else answer
            elif arrival.purpose == "notice" and commands and commands[-1].startswith("/deny "):
                verdict = commands[0] if await self._approves(arrival.text) else commands[-1]
                self._command_ids.add(client.say(verdict, steers=False))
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
            return await self.user_code.call(functools.partial(callback, text))
        except Exception:  # the turn goes on, and nothing has been approved
            log.exception("A callback of the program failed")
            return None
