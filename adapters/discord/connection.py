"""One session on Discord's socket: a login within the daily budget, and its resumes."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from typing import Any, NoReturn

import aiohttp
import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from yarl import URL

from adapters.base import Degraded, Host, Unavailable
from adapters.discord.api import Api
from adapters.discord.decode import Json
from adapters.discord.errors import closed
from profiles.base.clock import Clock

BURST = 20
SECONDS_EACH = 120  # so at most 740 a day
LOGINS_CURSOR = "logins"
INTENTS = discord.Intents(guilds=True, messages=True, reactions=True, message_content=True)
SILENCE_SECONDS = 60  # heartbeats are some 41 s apart
CLOSE_SECONDS = 1
RESUME_SECONDS = 1  # the least time between two resumes
SPARE_LOGINS = 10


class LoginBudget:
    """A token bucket, stored as the time at which it is full again."""

    def __init__(self, host: Host, clock: Clock) -> None:
        self._host = host
        self._clock = clock

    async def check(self) -> None:
        if await self._debt() > (BURST - 1) * SECONDS_EACH:
            raise Degraded(
                "The bot has logged in to Discord too often, and waits up to "
                f"{SECONDS_EACH} s between logins to protect its token. "
                "Look in the log for what keeps restarting it."
            )

    async def spend(self) -> None:
        full_at = await self._debt() + self._clock.now() + SECONDS_EACH
        await self._host.receive([], {LOGINS_CURSOR: str(int(full_at))})

    async def _debt(self) -> float:
        debt = int((await self._host.cursors()).get(LOGINS_CURSOR, 0)) - self._clock.now()
        clock_was_set_back = debt > (BURST + 1) * SECONDS_EACH
        return 0 if clock_was_set_back else max(debt, 0)


class _Socket(DiscordWebSocket):
    """discord.py's heartbeats and framing, without its Client.

    That one logs in again unasked, runs each handler as a loose task, and caches whole servers.
    """

    def __init__(
        self, socket: aiohttp.ClientWebSocketResponse, token: str, on_frame: Callable[[Json], None]
    ) -> None:
        super().__init__(socket, loop=asyncio.get_running_loop())
        self.token = token
        self.shard_id = None
        self._discord_parsers = {}
        self._max_heartbeat_timeout = SILENCE_SECONDS
        self._on_frame = on_frame

    def log_receive(self, frame: Any, /) -> None:
        self._on_frame(json.loads(frame))

    async def identify(self) -> None:
        properties = {"os": "linux", "browser": "discord.py", "device": "hermes-gateway"}
        login = {"token": self.token, "intents": INTENTS.value, "properties": properties}
        await self.send_as_json({"op": self.IDENTIFY, "d": login})


async def socket_address(api: Api) -> URL:
    answer = await api.call("GET", "/gateway/bot")
    if answer.get("session_start_limit", {}).get("remaining", 1000) <= SPARE_LOGINS:
        raise Degraded(
            "The bot's daily logins to Discord are nearly used up, so it waits until they "
            "are renewed. Stop any other program that uses the same token."
        )
    return URL(answer["url"])


class Connection:
    """A run of sockets on one login, each resuming the one before."""

    def __init__(
        self,
        api: Api,
        clock: Clock,
        on_event: Callable[[str, Json], None],
        on_life: Callable[[], None],
    ) -> None:
        self._api = api
        self._clock = clock
        self._on_event = on_event
        self._on_life = on_life
        self._accepted = False  # whether Discord has taken the present socket's login or resume

    async def run(self, logins: LoginBudget) -> NoReturn:
        async with self._open(await socket_address(self._api)) as socket:
            await logins.spend()
            await socket.identify()
            await self._read(socket)
        resumed_at = 0.0
        while True:
            if self._clock.now() - resumed_at < RESUME_SECONDS:
                await self._clock.sleep(RESUME_SECONDS)
            resumed_at, last = self._clock.now(), socket
            async with self._open(last.gateway) as socket:
                socket.session_id, socket.sequence = last.session_id, last.sequence
                await socket.resume()
                await self._read(socket)

    @contextlib.asynccontextmanager
    async def _open(self, url: URL) -> AsyncIterator[_Socket]:
        self._accepted = False
        raw = await self._api.open_socket(str(url.with_query(v=10, encoding="json")))
        socket = _Socket(raw, self._api.token, self._on_frame)
        socket.gateway = url
        try:
            await socket.poll_event()  # Discord speaks first
            yield socket
        except discord.ConnectionClosed as error:
            raise closed(error.code) from None
        except (ReconnectWebSocket, aiohttp.ClientError, ConnectionError):
            raise Unavailable("Discord ended the session.") from None
        finally:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await socket.close(code=1000)

    async def _read(self, socket: _Socket) -> None:
        """Return when the socket has closed and its session is worth resuming."""
        try:
            while True:
                await socket.poll_event()
        except ReconnectWebSocket as request:
            if not (request.resume and self._accepted):
                raise

    def _on_frame(self, frame: Json) -> None:
        greeting = frame.get("t") in ("READY", "RESUMED")
        self._accepted |= greeting
        if greeting or (self._accepted and frame["op"] == _Socket.HEARTBEAT_ACK):
            self._on_life()
        if frame["op"] == _Socket.DISPATCH:
            self._on_event(frame["t"], frame["d"])
