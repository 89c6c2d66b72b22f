"""Running a home for a program: for as long as it is in use or held, and no longer."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

from hermes.app import chat_platforms
from hermes.core import Core
from hermes.extensions import Extensions
from hermes.serving import DELIVERY_SECONDS, TURN_SECONDS, running, wind_down
from profiles.clock import Clock
from profiles.errors import HermesError
from profiles.home import Home
from profiles.people import TERMINAL
from profiles.settings.schema import Settings

MOMENT = 0.2


@dataclass(frozen=True)
class Opening:
    core: Core
    task: asyncio.Task[None]
    leave: asyncio.Event


class Keeper:
    """Its coroutines all run on one loop."""

    def __init__(
        self, home: Home, prepare: Callable[[bool], Awaitable[tuple[Settings, Extensions]]]
    ) -> None:
        self._home, self._prepare = home, prepare
        self._changing = asyncio.Lock()
        self._uses = 0
        self.opening: Opening | None = None
        self.holds = 0
        self.serving = False
        self.stale = False  # more has been registered since it was opened

    @contextlib.asynccontextmanager
    async def using(self) -> AsyncIterator[Opening]:
        """Raises HomeInUse."""
        async with self._changing:
            if self.opening and (self.opening.task.done() or (self.stale and not self._uses)):
                await self._close()
            opening = self.opening or await self._open(serving=False)
            self._uses += 1
        try:
            yield opening
        finally:
            self._uses -= 1
            await self.release()

    async def release(self) -> None:
        async with self._changing:
            if not (self._uses or self.holds or self.serving):
                await self._close()

    async def serve(self) -> None:
        """Run the whole gateway until cancelled."""
        async with self._changing:
            if self._uses or self.serving:
                raise HermesError("This agent is in use. Call serve() once, before anything else.")
            await self._close()
            self.serving = True
            try:
                opening = await self._open(serving=True)
            finally:
                self.serving = self.opening is not None
        try:
            await asyncio.wait([opening.task])
        finally:
            async with self._changing:
                self.serving = False
                await self._close()

    async def _open(self, *, serving: bool) -> Opening:
        self.stale = False
        settings, extensions = await self._prepare(serving)
        opened, leave = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def hold() -> None:
            clock = Clock()
            platforms = chat_platforms(settings, clock) if serving else ()
            async with running(
                self._home, settings, clock, platforms, services=serving, extensions=extensions
            ) as core:
                opened.set_result(core)
                await leave.wait()
                await (wind_down(core) if serving else _finish(core))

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
        self.opening = Opening(opened.result(), task, leave)
        return self.opening

    async def _close(self) -> None:
        if opening := self.opening:
            opening.leave.set()
            try:
                await opening.task
            finally:
                self.opening = None


async def _finish(core: Core) -> None:
    """Answer what the program has handed in, and record what it has been given."""
    runner, bridges = core.runner, core.extensions.bridges
    await asyncio.gather(*(bridge.settle(TURN_SECONDS) for bridge in bridges))
    await runner.lanes.dispatcher.settle(TURN_SECONDS)
    for bridge in bridges:
        await runner.links[bridge.name].courier.dispatcher.settle(DELIVERY_SECONDS)
    # Not one long wait, which messages for an absent terminal would use up every time.
    for _ in range(round(DELIVERY_SECONDS / MOMENT)):
        await runner.drain(turns=0, deliveries=MOMENT)
        if not await core.household.db.one(
            "SELECT 1 FROM outbox WHERE platform = $1 AND state = 'sending'", TERMINAL
        ):
            break
