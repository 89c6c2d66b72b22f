"""`hermes console` and `hermes desktop`. The process that runs the home does the serving."""

import asyncio
import contextlib
import signal
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter, validators

from adapters.control_socket import SocketConnection
from hermes.cli.first_run import ensure_model
from hermes.runtime.attach import connect_or_run
from profiles.base.errors import HermesError
from profiles.base.tasks import cancel_on
from profiles.home import Home

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]
_NO_GATEWAY = (
    "No gateway is running, so the chat works, but platforms, jobs and tasks wait. "
    "For those, start `hermes gateway run` first."
)


async def console(*, port: Port = None) -> None:
    """Serve the web console on this machine, and print the link that opens it.

    Parameters
    ----------
    port
        In place of console.port. With 0, any free one.
    """
    async with _open_console(port) as opened:
        print(opened.link, flush=True)
        if not opened.standing:
            print("Whoever has this link acts as the owner. Ctrl-C stops the console.", flush=True)
            await opened.until_stopped()


async def desktop() -> None:
    """Open the web console in a window of its own, until that is closed."""
    from hermes.console.window import find_browser, show

    browser = find_browser()
    async with _open_console(port=0) as opened:
        await cancel_on(opened.until_stopped(), show(browser, opened.link))


@dataclass(frozen=True)
class _Console:
    """A running console. All but `connection` is the socket's answer, field for field."""

    connection: SocketConnection
    link: str
    standing: bool = False  # it starts with the gateway, and outlasts this command
    alone: bool = False  # there is no gateway

    async def until_stopped(self) -> None:
        terminated = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminated.set)
        await cancel_on(terminated.wait(), self.connection.receive())
        if not terminated.is_set():
            raise HermesError(
                "The gateway has stopped, and the console with it. Run this again, or set "
                "console.enabled to have the console start with the gateway."
            )


@contextlib.asynccontextmanager
async def _open_console(port: int | None) -> AsyncIterator[_Console]:
    home = Home.from_environment()
    async with connect_or_run(home, lambda: ensure_model(home), "console", port=port) as connection:
        answer = await connection.receive() or {"error": "The console did not start. See the log."}
        if "error" in answer:
            raise HermesError(answer["error"])
        if (opened := _Console(connection, **answer)).alone:
            print(_NO_GATEWAY, file=sys.stderr, flush=True)
        yield opened
