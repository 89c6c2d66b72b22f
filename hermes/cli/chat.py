"""`hermes chat`."""

import asyncio
import sys
from typing import Annotated

from cyclopts import Parameter

from adapters.terminal.client import Arrival, Client
from hermes.cli.common import ProfileName, require_profile, text_or_stdin
from hermes.cli.first_run import ensure_model
from hermes.runtime.attach import open_chat
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.profile import OWNERS_PROFILE
from profiles.settings.schema import Settings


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
    await run_chat(home, None, query, profile)


async def run_chat(
    home: Home, settings: Settings | None, query: str | None = None, profile: str = OWNERS_PROFILE
) -> None:
    if query is None and not sys.stdin.isatty():
        query = text_or_stdin("-")
    if query is not None and not query.strip():
        raise HermesError("There is nothing to ask. Use a terminal, or `hermes chat -q TEXT`.")

    async def load() -> Settings:
        return settings or await ensure_model(home)

    async with open_chat(home, load, profile) as client:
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
        for button in arrival.buttons[:1]:
            if button.command.startswith("/approve "):  # nothing can be typed here
                hint = f"Answer from another terminal: hermes chat -q '{button.command}'"
                print(hint, file=sys.stderr, flush=True)

    try:
        while not is_answer(arrival := await client.receive(show)):
            pass
    except asyncio.CancelledError:
        client.say("/stop", steers=False)
        raise
    return arrival.purpose == "answer"
