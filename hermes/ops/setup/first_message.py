"""The end of the set-up: the gateway runs until it has answered its owner."""

import asyncio
from collections.abc import Awaitable, Callable

from adapters.registry import PLATFORMS, chat_platforms
from gateway.outbound import outbox
from gateway.process_role import ProcessRole
from gateway.supervisor import Health
from hermes.runtime.app import App
from hermes.runtime.serve import run_app, wind_down
from profiles.base.clock import Clock
from profiles.base.errors import HermesError
from profiles.home import Home
from profiles.profile import OWNERS_PROFILE
from profiles.settings.schema import Settings

_POLL_SECONDS = 0.2


async def answer_owner(home: Home, settings: Settings, seconds: float | None) -> None:
    """On each platform where that has not happened yet. Raises HomeInUse."""
    clock = Clock()
    platforms = chat_platforms(settings, clock)
    async with run_app(home, settings, clock, platforms, role=ProcessRole.ALONE) as app:
        for name in settings.platforms_on:
            try:
                async with asyncio.timeout(seconds):
                    await _FirstMessage(app, name).run()
            except TimeoutError:
                raise HermesError(
                    f"No message of the owner's was answered on {name.capitalize()} in "
                    f"{seconds:g} s. The settings are saved; see `hermes doctor`."
                ) from None
        await wind_down(app)


class _FirstMessage:
    """The wait, on one platform, for a connection, an owner and a first answer."""

    def __init__(self, app: App, platform: str) -> None:
        self._app, self._platform = app, platform
        self._supervisor = app.runner.supervisors[platform]
        self._problem = ""
        self._last_failure = 0

    async def run(self) -> None:
        title, db = self._platform.capitalize(), self._app.ctx.db
        if await self._has_owner() and await self._is_answered():
            print(f"The bot has answered you on {title} before.")
            return
        self._last_failure = await outbox.last_id(db)
        await self._until(self._is_connected)
        if not await self._has_owner():
            prefix = PLATFORMS[self._platform].command_prefix
            claim = f"{prefix}claim {self._app.runner.pairing.new_claim()}"
            print(f"Send the bot this on {title}, in private, to be its owner: {claim}", flush=True)
            await self._until(self._has_owner)
        print(f"Ask the bot anything on {title}. Waiting...", flush=True)
        await self._until(self._is_answered)
        print(f"It has answered you on {title}.", flush=True)

    async def _until(self, condition: Callable[[], Awaitable[bool]]) -> None:
        while not await condition():
            await self._print_problems()
            await self._app.ctx.clock.sleep(_POLL_SECONDS)

    async def _print_problems(self) -> None:
        if self._supervisor.health is Health.STOPPED:
            raise HermesError(self._supervisor.problem)
        if self._supervisor.problem not in ("", self._problem):
            self._problem = self._supervisor.problem
            print(self._problem, flush=True)
        while row := await outbox.delivered_by_turns(
            self._app.ctx.db, self._platform, OWNERS_PROFILE, "failure", after=self._last_failure
        ):
            self._last_failure = row["id"]
            print(f"Your message came, but was not answered. {row['text']}", flush=True)

    async def _is_connected(self) -> bool:
        return self._supervisor.health is Health.CONNECTED

    async def _has_owner(self) -> bool:
        accounts = await self._app.ctx.people.accounts(OWNERS_PROFILE)
        return any(account.platform == self._platform for account in accounts)

    async def _is_answered(self) -> bool:
        found = await outbox.delivered_by_turns(
            self._app.ctx.db, self._platform, OWNERS_PROFILE, "answer"
        )
        return found is not None
