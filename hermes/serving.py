"""Running a home: its platforms, its queues, its services and its socket."""

import asyncio
import contextlib
import gc
from collections.abc import AsyncIterator, Sequence

from adapters.base import Platform
from agent.providers.resolve import Models
from hermes.app import assembled, chat_platforms
from hermes.core import Core
from hermes.extensions import Extensions
from hermes.service.watchdog import supervised
from profiles import wire
from profiles.clock import Clock
from profiles.concurrency import background
from profiles.errors import HermesError
from profiles.home import Home
from profiles.settings.schema import Settings

# What a stop waits for. The timeouts of the unit and the compose files are longer than the sum.
TURN_SECONDS, DELIVERY_SECONDS = 20, 5


@contextlib.asynccontextmanager
async def running(
    home: Home,
    settings: Settings,
    clock: Clock,
    platforms: Sequence[Platform] = (),
    *,
    services: bool = True,
    extensions: Extensions | None = None,
) -> AsyncIterator[Core]:
    """Hold the home and run it for the length of the block. Raises HomeInUse."""
    extensions = extensions or Extensions(runs_platforms=services)
    with home.lock():
        async with (
            assembled(home, settings, clock, platforms, extensions) as core,
            background() as start,
        ):
            start(core.runner.run())
            start(_warm(core.gate.models))
            for service in core.services if services else ():
                start(service())
            async with wire.serve(home, core.socket_handlers, start):
                yield core


async def run_gateway(home: Home, settings: Settings, shutdown: asyncio.Event) -> None:
    clock = Clock()
    platforms = chat_platforms(settings, clock)
    async with running(home, settings, clock, platforms) as core, supervised(clock):
        await shutdown.wait()
        await core.runner.drain(turns=TURN_SECONDS, deliveries=DELIVERY_SECONDS)


async def _warm(models: Models) -> None:
    with contextlib.suppress(HermesError):  # the first turn meets it again, and reports it
        await models.warm()
    if not gc.isenabled():
        # The command turns it off while the imports run: nearly all that they make is kept.
        gc.freeze()
        gc.enable()
