"""Building the whole product from the settings, and running it."""

import asyncio
import contextlib
import gc
import importlib
import pkgutil
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from adapters.base import Platform
from adapters.terminal.platform import Terminal
from agent.providers.resolve import Models, open_model
from hermes import features
from hermes.core import Core
from profiles import wire
from profiles.clock import Clock
from profiles.concurrency import background
from profiles.errors import HermesError
from profiles.home import Home
from profiles.household import open_household
from profiles.settings.schema import Settings


def chat_platforms(settings: Settings, clock: Clock) -> list[Platform]:
    """The platforms whose tokens are set. The others' SDKs are never imported."""
    platforms: list[Platform] = []
    if settings.telegram.bot_token:
        # Its library would load these if installed, for features that a bot has no use for.
        with _seeming_absent("cryptography", "httpx._main"):
            from adapters.telegram.platform import Telegram

        platforms.append(Telegram(settings.telegram, clock))
    if settings.discord.bot_token:
        from adapters.discord.platform import Discord

        platforms.append(Discord(settings.discord, clock))
    if settings.slack.bot_token:
        from adapters.slack.platform import Slack

        platforms.append(Slack(settings.slack, clock))
    return platforms


@contextlib.contextmanager
def _seeming_absent(*modules: str) -> Iterator[None]:
    hidden: dict[str, Any] = {name: None for name in modules if name not in sys.modules}
    sys.modules.update(hidden)
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]


@contextlib.asynccontextmanager
async def running(
    home: Home,
    settings: Settings,
    clock: Clock,
    platforms: Sequence[Platform] = (),
    *,
    services: bool = True,
) -> AsyncIterator[Core]:
    """Hold the home and run it for the length of the block. Raises HomeInUse."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(home.lock())
        models = await stack.enter_async_context(open_model(settings, clock))
        household = await stack.enter_async_context(open_household(home, settings, clock))
        terminal = Terminal(clock)
        core = Core(household, models, [terminal, *platforms])
        core.socket_handlers["chat"] = terminal.attend
        await stack.enter_async_context(core.resources)
        for feature in pkgutil.iter_modules(features.__path__):
            await importlib.import_module(f"hermes.features.{feature.name}").install(core)

        start = await stack.enter_async_context(background())
        start(core.runner.run())
        start(_warm(models))
        for service in core.services if services else ():
            start(service())
        await stack.enter_async_context(wire.serve(home, core.socket_handlers, start))
        yield core


async def _warm(models: Models) -> None:
    with contextlib.suppress(HermesError):  # the first turn meets it again, and reports it
        await models.warm()
    if not gc.isenabled():
        # The command turns it off while the imports run: nearly all that they make is kept.
        gc.freeze()
        gc.enable()


async def run_gateway(home: Home, settings: Settings, shutdown: asyncio.Event) -> None:
    clock = Clock()
    async with running(home, settings, clock, chat_platforms(settings, clock)) as core:
        await shutdown.wait()
        await core.runner.drain(turns=20, deliveries=5)
