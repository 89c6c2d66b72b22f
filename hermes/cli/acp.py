"""`hermes acp`."""

import asyncio
import contextlib
import functools
import os
import signal
import stat
import sys
from collections.abc import AsyncIterator
from typing import Any, cast

from adapters import control_socket
from hermes.cli.common import ProfileName, require_profile
from hermes.cli.first_run import ensure_model
from hermes.runtime.attach import connect_or_run
from profiles.base.errors import HermesError, needing_extra
from profiles.base.tasks import Start, background, cancel_on
from profiles.home import Home
from profiles.profile import OWNERS_PROFILE


async def acp(*, profile: ProfileName = OWNERS_PROFILE) -> None:
    """Serve an editor over the Agent Client Protocol, on standard input and output."""
    with needing_extra("acp"):
        from acp import run_agent, stdio_streams

        from adapters.acp.agent import EditorAgent

    home = Home.from_environment()
    require_profile(home, profile)
    if not all(map(_is_pipe, (0, 1))):
        raise HermesError("This command is for an editor to run. To chat here, run `hermes chat`.")
    reader, writer = await stdio_streams(limit=control_socket.MAX_LINE_BYTES)
    ended = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ended.set)
    # A plugin that prints must not break into the protocol. Sessions end before the home does.
    with contextlib.redirect_stdout(sys.stderr):
        async with background() as hold, background() as start:
            agent = EditorAgent(profile, _GatewayConnector(home, hold).connect, start)
            await cancel_on(ended.wait(), run_agent(cast(Any, agent), writer, reader))


class _GatewayConnector:
    """A source of connections to the gateway. If none runs, this process opens the home."""

    def __init__(self, home: Home, start: Start) -> None:
        self._home, self._start = home, start

    @contextlib.asynccontextmanager
    async def connect(
        self, op: str, **fields: object
    ) -> AsyncIterator[control_socket.SocketConnection]:
        async with contextlib.AsyncExitStack() as stack:
            try:
                connection = await stack.enter_async_context(
                    control_socket.attach(self._home, op, **fields)
                )
            except control_socket.NotRunning:
                running: asyncio.Future[None] = asyncio.get_running_loop().create_future()
                self._start(self._hold(running))
                await asyncio.shield(running)
                connection = await stack.enter_async_context(
                    control_socket.attach(self._home, op, **fields)
                )
            yield connection

    async def _hold(self, running: asyncio.Future[None]) -> None:
        load = functools.partial(ensure_model, self._home)
        try:
            async with connect_or_run(self._home, load, "signal", topics=[]):
                running.set_result(None)
                await asyncio.Event().wait()
        except HermesError as error:
            if running.done():
                raise
            running.set_exception(error)  # the editor shows it, and the next request tries again


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
