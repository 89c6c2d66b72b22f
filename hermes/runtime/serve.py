"""A running home: its platforms, its queues, its services and its socket."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from adapters import control_socket
from adapters.base import Platform
from adapters.registry import chat_platforms
from agent.providers.resolve import Models
from gateway.process_role import ProcessRole
from hermes.runtime import tuning
from hermes.runtime.app import DELIVERY_SECONDS, TURN_SECONDS, App, Extensions
from hermes.runtime.build import FEATURES, Setup, build_app
from hermes.runtime.watchdog import supervised
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.base.tasks import background
from profiles.home import Home
from profiles.settings.schema import Settings

FINISH_SECONDS = 10  # for each queue that a process with no gateway works off before it exits


@contextlib.asynccontextmanager
async def run_app(
    home: Home,
    settings: Settings,
    clock: Clock,
    platforms: Sequence[Platform] = (),
    *,
    role: ProcessRole = ProcessRole.GATEWAY,
    extensions: Extensions | None = None,
    features: Sequence[Setup] = FEATURES,
) -> AsyncIterator[App]:
    """Hold the home and run it for the length of the block. Raises HomeInUse."""
    alone, clustered = role is ProcessRole.ALONE, bool(settings.cluster.redis_url)
    if clustered and alone:
        raise HermesError(
            f"No gateway runs {home.root} on this machine. In a cluster, do this where the "
            "gateway is, or start one: hermes gateway run"
        )
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(home.lock(shared=clustered))
        app = await stack.enter_async_context(
            build_app(
                home,
                settings,
                clock,
                platforms,
                role=role,
                extensions=extensions,
                features=features,
            )
        )
        if clustered:
            from hermes.runtime.cluster import run_as_leader

            await stack.enter_async_context(run_as_leader(app))
        queues = [queue.work for queue in app.queues if queue.runs_alone or not alone]
        async with background() as start:
            start(app.runner.run())
            if not clustered:
                start(_warm(app.meter.models))
            for service in app.services:
                if service.runs_alone or not alone:
                    start(service.run())
            for queue in queues:
                start(queue.run(has_workers=clustered))
            async with control_socket.serve(home, app.socket_handlers, start):
                yield app
                for queue in queues if alone else ():
                    await queue.dispatcher.wait_until_idle(FINISH_SECONDS)


async def wind_down(app: App) -> None:
    """Take no more work, and give what is running, and then its answers, time to end."""
    queues = [app.runner.conversations.distributed, *(q.work for q in app.queues if q.drains)]
    await asyncio.gather(*(queue.dispatcher.drain(TURN_SECONDS) for queue in queues))
    await app.runner.drain(turns=0, deliveries=DELIVERY_SECONDS)


async def run_gateway(home: Home, settings: Settings, shutdown: asyncio.Event) -> None:
    @contextlib.asynccontextmanager
    async def gateway() -> AsyncIterator[Callable[[], Awaitable[None]]]:
        clock = Clock()
        async with run_app(home, settings, clock, chat_platforms(settings, clock)) as app:
            yield functools.partial(wind_down, app)

    if settings.cluster.redis_url:
        from hermes.runtime.cluster import serve_cluster

        await serve_cluster(home, settings, shutdown, gateway)
        return
    async with gateway() as drain, supervised(Clock()):
        await shutdown.wait()
        await drain()


async def _warm(models: Models) -> None:
    await models.warm_if_possible()
    tuning.end_startup()
