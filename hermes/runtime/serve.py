"""Running a home: its platforms, its queues, its services and its socket."""

import asyncio
import contextlib
import functools
import gc
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from adapters import control_socket
from adapters.base import Platform
from agent.providers.resolve import Models
from hermes.runtime.app import Core
from hermes.runtime.build import assembled, chat_platforms
from hermes.runtime.extensions import Extensions
from hermes.runtime.watchdog import supervised
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.base.tasks import background
from profiles.home import Home
from profiles.settings.schema import Settings

# What a stop waits for. The timeouts of the unit and the compose files are longer than the sum.
TURN_SECONDS, DELIVERY_SECONDS = 20, 5
CHORE_SECONDS = 10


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
    clustered = bool(settings.cluster.redis_url)
    if clustered and not services:
        raise HermesError(
            f"No gateway runs {home.root} on this machine. In a cluster, do this where the "
            "gateway is, or start one: hermes gateway run"
        )
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(home.lock(shared=clustered))
        core = await stack.enter_async_context(
            assembled(home, settings, clock, platforms, extensions)
        )
        if clustered:
            from hermes.runtime.cluster import leading

            await stack.enter_async_context(leading(core))
        async with background() as start:
            start(core.runner.run())
            if not clustered:
                start(_warm(core.gate.models))
            for service in core.chores + core.services if services else core.chores:
                start(service())
            async with control_socket.serve(home, core.socket_handlers, start):
                yield core
                for queue in () if services else core.to_finish:
                    await queue.settle(CHORE_SECONDS)


async def wind_down(core: Core) -> None:
    await asyncio.gather(*(queue.drain(TURN_SECONDS) for queue in core.to_drain))
    await core.runner.drain(turns=0, deliveries=DELIVERY_SECONDS)


async def run_gateway(home: Home, settings: Settings, shutdown: asyncio.Event) -> None:
    # Each step of a commit waits this long for a busy event loop to let go of the interpreter.
    sys.setswitchinterval(0.0005)

    @contextlib.asynccontextmanager
    async def term() -> AsyncIterator[Callable[[], Awaitable[None]]]:
        clock = Clock()
        async with running(home, settings, clock, chat_platforms(settings, clock)) as core:
            yield functools.partial(wind_down, core)

    if settings.cluster.redis_url:
        from hermes.runtime.cluster import serve_terms

        await serve_terms(home, settings, shutdown, term)
        return
    async with term() as drain, supervised(Clock()):
        await shutdown.wait()
        await drain()


async def _warm(models: Models) -> None:
    await models.warm_if_possible()
    if not gc.isenabled():
        # The command turns it off while the imports run: nearly all that they make is kept.
        gc.freeze()
        gc.enable()
