"""Stays connected through Slack's routine reconnects, and catches up after each."""

import math

from adapters.base import Host
from adapters.slack.api import Api, Bot
from adapters.slack.backfill import FLOOR, Backfill, History
from adapters.slack.connection import Connection, connect
from adapters.slack.directory import Directory
from adapters.slack.errors import MissingScope
from adapters.slack.listeners import Listeners
from profiles.base.clock import Clock
from profiles.base.tasks import background

LINGER_SECONDS = 120  # by then Slack no longer counts a socket of ours that has died
RECONNECT_SECONDS = 1
SECOND_SOCKET = (
    "Another program is connected with this Slack app and takes a share of its messages. "
    "Stop it, or give each an app and a SLACK_APP_TOKEN of its own."
)


class Receiver:
    def __init__(self, api: Api, directory: Directory, clock: Clock) -> None:
        self._api = api
        self._directory = directory
        self._clock = clock
        self._history = History(api, clock)

    async def run(self, host: Host) -> None:
        # At the very first start, and at a recount, no other socket can be one of ours.
        sure = FLOOR not in await host.cursors()
        if sure:
            await host.receive([], {FLOOR: f"{self._clock.now():.6f}"})
        bot = await self._api.sign_in()
        for scope in bot.missing_scopes:
            await host.warn(str(MissingScope(scope)))
        while True:
            async with connect(self._api, host, self._clock) as connection:
                crowded = await connection.hello() > 1
                if crowded and sure:
                    await host.warn(SECOND_SOCKET)
                # Only a new connection's greeting tells whether the other socket is still there.
                seconds = LINGER_SECONDS if crowded and not sure else math.inf
                recount_at = self._clock.now() + seconds
                await self._serve(connection, host, bot, seconds)
            sure = self._clock.now() >= recount_at
            await self._clock.sleep(RECONNECT_SECONDS)

    async def _serve(self, connection: Connection, host: Host, bot: Bot, seconds: float) -> None:
        cursors = await host.cursors()
        backfill = Backfill(host, cursors, bot, self._history, self._directory, self._clock)
        listeners = Listeners(host, bot, self._api, backfill, self._directory, self._clock)
        async with background() as start:
            start(backfill.catch_up())
            start(connection.read(listeners, start))
            await connection.keep_alive(seconds)
