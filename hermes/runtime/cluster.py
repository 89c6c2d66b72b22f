"""A home on several machines: the gateway that leads, those that stand by, and the workers."""

import asyncio
import contextlib
import functools
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import gateway.cluster  # noqa: F401 - first, since it names a missing extra
from adapters.registry import chat_platforms
from gateway.cluster import relay
from gateway.cluster.consumer import Consumer
from gateway.cluster.producer import Producer
from gateway.cluster.streams import Streams, open_streams
from gateway.process_role import ProcessRole
from hermes.runtime import tuning
from hermes.runtime.app import TURN_SECONDS, App
from hermes.runtime.build import FEATURES, Setup, build_app
from hermes.runtime.feature import Feature, Service
from hermes.runtime.watchdog import supervised
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.base.tasks import background, cancel_on
from profiles.context import HomeContext
from profiles.home import Home
from profiles.settings.schema import Settings
from profiles.store.leases import Lease, LeaseLostError, Leases
from profiles.store.postgres import as_postgres
from profiles.store.queue import DistributedQueue
from profiles.store.retry import StoreRetry
from profiles.store.schema import open_database

GATEWAY = "the gateway"
POLL_SECONDS = 1

Drain = Callable[[], Awaitable[None]]
# Runs a gateway or a worker for as long as it holds its lease.
RunRole = Callable[[], contextlib.AbstractAsyncContextManager[Drain]]

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def _hold_lease(name: str, ctx: HomeContext) -> AsyncIterator[Lease]:
    """Wait for the lease. From then on, nothing that this process writes commits without it."""
    db, clock = as_postgres(ctx.db), ctx.clock
    leases = Leases(db, clock, ctx.settings.cluster.lease_seconds)

    async def take() -> Lease | None:
        async with db.transaction() as tx:
            return await leases.take(tx, name)

    if (lease := await ctx.retry_on_store_error(take)) is None:
        log.info("Standing by, until the gateway that runs this home stops or its lease expires.")
    while lease is None:
        await clock.sleep(POLL_SECONDS)
        if not await ctx.retry_on_store_error(leases.seconds_left, name):
            lease = await ctx.retry_on_store_error(take)
    log.info("This is now %s.", name)
    db.fence(lease)
    async with leases.keep(lease):
        yield lease


@contextlib.asynccontextmanager
async def run_as_leader(app: App) -> AsyncIterator[None]:
    """Stand by, then be the gateway, whose queues go to the workers. Raises LeaseLostError."""
    ctx = app.ctx

    async def produce() -> None:
        async with _streams(ctx) as streams:
            await Producer(ctx, streams, app.distributed_queues).run()

    show_relayed = functools.partial(relay.show_relayed, ctx, app.runner.supervisors)
    app.bind(Feature(services=[Service(produce), Service(show_relayed)]))
    async with _hold_lease(GATEWAY, ctx):
        yield


@contextlib.asynccontextmanager
async def run_worker(
    home: Home,
    settings: Settings,
    clock: Clock,
    lanes: Sequence[str] = (),
    features: Sequence[Setup] = FEATURES,
) -> AsyncIterator[Drain]:
    """Be a worker for the length of the block. Raises LeaseLostError."""
    name = f"worker {socket.gethostname()}/{os.getpid()}/{secrets.token_hex(2)}"
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(home.lock(shared=True))
        for platform in (platforms := chat_platforms(settings, clock)):
            stack.push_async_callback(platform.close)
        app = await stack.enter_async_context(
            build_app(home, settings, clock, platforms, role=ProcessRole.WORKER, features=features)
        )
        ctx, queues = app.ctx, _queues_for(app.distributed_queues, lanes)
        await app.meter.models.warm_if_possible()
        streams = await stack.enter_async_context(_streams(ctx))
        async with _hold_lease(name, ctx) as lease, background() as start:
            start((consumer := Consumer(ctx, streams, lease, queues)).run())

            async def drain() -> None:
                for queue in queues.values():
                    queue.dispatcher.close()
                await consumer.drain(TURN_SECONDS)

            yield drain


async def serve_cluster(
    home: Home, settings: Settings, shutdown: asyncio.Event, run_role: RunRole
) -> None:
    """Serve until the shutdown. A process that loses its lease drops everything and starts anew."""
    tuning.end_startup()  # one that stands by may not get to its first turn for months
    async with open_database(home, settings.cluster.database_url):
        pass  # a wrong address is an error; outages from here on are waited out
    async with supervised(clock := Clock()):
        while not shutdown.is_set():
            try:
                await StoreRetry(clock).retry_on_store_error(_serve_once, shutdown, run_role)
            except LeaseLostError as error:
                log.warning("%s", error)


async def _serve_once(shutdown: asyncio.Event, run_role: RunRole) -> None:
    begun = asyncio.Event()

    async def serve() -> None:
        async with run_role() as drain:
            begun.set()
            await shutdown.wait()
            await drain()

    async def stopped_in_standby() -> None:
        await shutdown.wait()
        if begun.is_set():
            await asyncio.Event().wait()

    await cancel_on(stopped_in_standby(), serve())


def _streams(ctx: HomeContext) -> contextlib.AbstractAsyncContextManager[Streams]:
    url = ctx.settings.cluster.redis_url
    assert url
    home = ctx.home.postgres_id_file.read_text(encoding="utf-8-sig").strip()
    return open_streams(url.get_secret_value(), home)


def _queues_for(
    queues: Sequence[DistributedQueue[Any]], lanes: Sequence[str]
) -> dict[str, DistributedQueue[Any]]:
    """A lane is a kind of work, or one part of it: `tasks`, `backend` or `tasks:backend`."""
    by_stream = {stream: queue for queue in queues for stream in queue.streams}
    names = {stream: {stream, *stream.split(":", 1)} for stream in by_stream}
    if unknown := set(lanes).difference(*names.values()):
        kinds = ", ".join(sorted({queue.kind for queue in queues} | by_stream.keys()))
        raise HermesError(f"There is no lane named {min(unknown)!r}. Choose from: {kinds}.")
    return {
        stream: by_stream[stream] for stream in by_stream if not lanes or names[stream] & set(lanes)
    }
