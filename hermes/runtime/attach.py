"""A connection to the process that runs a home. If there is none, this process runs it."""

import asyncio
import contextlib
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable

from adapters import control_socket
from adapters.terminal.client import Client, join
from gateway.process_role import ProcessRole
from hermes.runtime.logs import log_to_stderr
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.home import Home, HomeInUse
from profiles.profile import OWNERS_PROFILE
from profiles.secrets.redaction import Redactor
from profiles.settings.schema import Settings

ATTACH_TRIES = 100

LoadSettings = Callable[[], Awaitable[Settings]]  # called only if the home has to be opened


@contextlib.asynccontextmanager
async def open_chat(
    home: Home, load: LoadSettings, profile: str = OWNERS_PROFILE, thread: str = ""
) -> AsyncIterator[Client]:
    """A client in the conversation `terminal:profile[:thread]`."""
    if not re.fullmatch(r"[\w.-]*", thread):
        raise HermesError(f"{thread!r} cannot name a thread. Use letters, digits and . _ - only.")
    async with connect_or_run(home, load, "chat", chat=profile, thread=thread) as connection:
        yield await join(connection)


@contextlib.asynccontextmanager
async def connect_or_run(
    home: Home, load: LoadSettings, op: str, **fields: object
) -> AsyncIterator[control_socket.SocketConnection]:
    """A connection to the home's socket. Whoever opens the home runs it until the block ends."""
    settings = None
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(ATTACH_TRIES):
            try:
                connection = await stack.enter_async_context(
                    control_socket.attach(home, op, **fields)
                )
            except control_socket.NotRunning:
                settings = settings or await load()
                try:
                    await stack.enter_async_context(_running_alone(home, settings))
                except HomeInUse:
                    await asyncio.sleep(0.1)  # it is starting or stopping
            else:
                yield connection
                return
    raise HermesError(f"A process holds {home.root} but does not answer on its socket. Restart it.")


@contextlib.asynccontextmanager
async def _running_alone(home: Home, settings: Settings) -> AsyncIterator[None]:
    from hermes.runtime.serve import run_app

    log_to_stderr(Redactor.for_settings(settings), logging.ERROR)
    async with run_app(home, settings, Clock(), role=ProcessRole.ALONE) as app:
        try:
            yield
        finally:
            # Long enough to record the last receipt, or a final /stop.
            await app.runner.drain(turns=1, deliveries=0.2)
