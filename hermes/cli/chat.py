"""`hermes chat`."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import AsyncIterator
from typing import Annotated

from cyclopts import Parameter

from adapters.terminal.client import Arrival, Client, join
from hermes.cli.common import ProfileName, require_profile
from hermes.cli.first_run import ensure_model
from hermes.logs import log_to_stderr
from profiles import wire
from profiles.clock import Clock
from profiles.errors import HermesError
from profiles.home import Home, HomeInUse
from profiles.profile import OWNERS_PROFILE
from profiles.secrets.redaction import Redactor
from profiles.settings.schema import Settings

ATTACH_TRIES = 100


async def chat(
    *,
    query: Annotated[
        str | None, Parameter(name=["--query", "-q"], allow_leading_hyphen=True)
    ] = None,
    profile: ProfileName = OWNERS_PROFILE,
) -> None:
    """Chat in the terminal, through the running gateway if there is one.

    Parameters
    ----------
    query
        Ask this, print the answer and leave. Piped input is asked in the same way.
    """
    home = Home.from_environment()
    require_profile(home, profile)
    await converse(home, None, query, profile)


async def converse(
    home: Home, settings: Settings | None, query: str | None = None, profile: str = OWNERS_PROFILE
) -> None:
    if query is None and not sys.stdin.isatty():
        query = sys.stdin.read()
    if query is not None and not query.strip():
        raise HermesError("There is nothing to ask. Use a terminal, or `hermes chat -q TEXT`.")
    async with _attached(home, settings, profile) as client:
        if query is None:
            from adapters.terminal.screen import Screen

            await Screen(client).run()
            return
        answered = await _ask(client, query)
    if not answered:
        sys.exit(1)


async def _ask(client: Client, text: str) -> bool:
    question = client.say(text, steers=False)

    def is_answer(arrival: Arrival) -> bool:
        return arrival.reply_to == question and arrival.purpose != "notice"

    def show(arrival: Arrival) -> None:
        good = is_answer(arrival) and arrival.purpose == "answer"
        print(arrival.text, file=sys.stdout if good else sys.stderr, flush=True)

    try:
        while not is_answer(arrival := await client.receive(show)):
            pass
    except asyncio.CancelledError:
        client.say("/stop", steers=False)
        raise
    return arrival.purpose == "answer"


@contextlib.asynccontextmanager
async def _attached(home: Home, settings: Settings | None, profile: str) -> AsyncIterator[Client]:
    """Join the process that runs the home, and be that process if there is none."""
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(ATTACH_TRIES):
            try:
                connection = await stack.enter_async_context(
                    wire.attach(home, "chat", chat=profile)
                )
            except wire.NotRunning:
                settings = settings or await ensure_model(home)
                try:
                    await stack.enter_async_context(_running_alone(home, settings))
                except HomeInUse:
                    await asyncio.sleep(0.1)  # it is starting or stopping
            else:
                yield await join(connection)
                return
    raise HermesError(f"A process holds {home.root} but does not answer on its socket. Restart it.")


@contextlib.asynccontextmanager
async def _running_alone(home: Home, settings: Settings) -> AsyncIterator[None]:
    from hermes.serving import running

    log_to_stderr(Redactor.for_settings(settings), logging.ERROR)
    async with running(home, settings, Clock(), services=False) as core:
        try:
            yield
        finally:
            # Long enough to record the last receipt, or a parting /stop.
            await core.runner.drain(turns=1, deliveries=0.2)
