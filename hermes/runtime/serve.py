"""Running a home: its platforms, its queues, its services and its socket."""

import asyncio
import contextlib
import functools
import gc
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from adapters import control_socket
from adapters.base import Platform
from adapters.registry import chat_platforms
from agent.providers.resolve import Models
from hermes.runtime.app import App
from hermes.runtime.build import build_app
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
async def run_app(
    home: Home,
    settings: Settings,
    clock: Clock,
    platforms: Sequence[Platform] = (),
    *,
    services: bool = True,
    extensions: Extensions | None = None,
) -> AsyncIterator[App]:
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
        app = await stack.enter_async_context(
            build_app(home, settings, clock, platforms, extensions)
        )
        if clustered:
            from hermes.runtime.cluster import run_as_leader

            await stack.enter_async_context(run_as_leader(app))
        async with background() as start:
            start(app.runner.run())
            if not clustered:
                start(_warm(app.meter.models))
            for service in app.chores + app.services if services else app.chores:
                start(service())
            async with control_socket.serve(home, app.socket_handlers, start):
                yield app
                for queue in () if services else app.to_finish:
                    await queue.settle(CHORE_SECONDS)


async def wind_down(app: App) -> None:
    await asyncio.gather(*(queue.drain(TURN_SECONDS) for queue in app.to_drain))
    await app.runner.drain(turns=0, deliveries=DELIVERY_SECONDS)


async def run_gateway(home: Home, settings: Settings, shutdown: asyncio.Event) -> None:
    # Each step of a commit waits this long for a busy event loop to let go of the interpreter.
    sys.setswitchinterval(0.0005)

    @contextlib.asynccontextmanager
    async def leadership() -> AsyncIterator[Callable[[], Awaitable[None]]]:
        clock = Clock()
        async with run_app(home, settings, clock, chat_platforms(settings, clock)) as app:
            yield functools.partial(wind_down, app)

    if settings.cluster.redis_url:
        from hermes.runtime.cluster import serve_cluster

        await serve_cluster(home, settings, shutdown, leadership)
        return
    async with leadership() as drain, supervised(Clock()):
        await shutdown.wait()
        await drain()


async def _warm(models: Models) -> None:
    await models.warm_if_possible()
    if not gc.isenabled():
        # The command turns it off while the imports run: nearly all that they make is kept.
        gc.freeze()
        gc.enable()
