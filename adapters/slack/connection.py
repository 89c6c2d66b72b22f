"""One Socket Mode connection.

The SDK's own client retries for ever, hides pongs and leaves tasks behind when it is closed, so
the socket is held here and only its envelopes go to Bolt.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import aiohttp
from aiohttp import WSMsgType

from adapters.base import Degraded, Host, Unavailable
from adapters.slack.api import Api, Json, network_errors
from adapters.slack.errors import NotDone
from adapters.slack.listeners import Listeners
from profiles.base.clock import Clock
from profiles.base.tasks import Start

PING_SECONDS = 10
HELLO_SECONDS = 15
ACK_SECONDS = 3
ROUTINE_DISCONNECTS = {"refresh_requested", "warning"}


class Connection:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse, host: Host, clock: Clock) -> None:
        self._socket = socket
        self._host = host
        self._clock = clock
        self._leaving = asyncio.Event()
        self._unacknowledged = 0
        self._all_acknowledged = asyncio.Event()

    async def hello(self) -> int:
        """Wait for Slack's greeting, and return how many sockets the app has open."""
        with network_errors():
            async with asyncio.timeout(HELLO_SECONDS):
                frame = await self._next_frame()
        if frame.get("type") != "hello":
            raise _refusal(frame)
        self._host.alive()
        return int(frame.get("num_connections", 1))

    async def read(self, listeners: Listeners, start: Start) -> None:
        while True:
            frame = await self._next_frame()
            if "envelope_id" in frame:
                self._unacknowledged += 1
                self._all_acknowledged.clear()
                start(self._answer(frame, listeners))
            elif frame.get("type") == "disconnect":
                if frame.get("reason") not in ROUTINE_DISCONNECTS:
                    raise _refusal(frame)
                self._leaving.set()
                return

    async def keep_alive(self, seconds: float) -> None:
        """Ping until Slack asks for a new connection, or for at most `seconds`."""
        end = self._clock.now() + seconds
        while not await self._clock.wait(self._leaving, PING_SECONDS) and self._clock.now() < end:
            with network_errors():
                await self._socket.ping()
        if self._unacknowledged:
            await self._clock.wait(self._all_acknowledged, ACK_SECONDS)

    async def _answer(self, envelope: Json, listeners: Listeners) -> None:
        ack = {"envelope_id": envelope["envelope_id"]}
        if text := await listeners.handle(envelope["payload"]):
            ack["payload"] = {"text": text}
        with network_errors():
            await self._socket.send_json(ack)
        self._unacknowledged -= 1
        if not self._unacknowledged:
            self._all_acknowledged.set()

    async def _next_frame(self) -> Json:
        with network_errors():
            async for message in self._socket:
                if message.type is WSMsgType.PING:
                    await self._socket.pong(message.data)
                elif message.type is WSMsgType.PONG:
                    self._host.alive()
                elif message.type is WSMsgType.TEXT and message.data.startswith("{"):
                    return dict(message.json())
        raise Unavailable("The connection to Slack was closed.")


@contextlib.asynccontextmanager
async def connect(api: Api, host: Host, clock: Clock) -> AsyncIterator[Connection]:
    try:
        url = await api.socket_url()
    except NotDone as error:
        if error.after:
            await clock.sleep(error.after)  # the gateway's own pause is too short for a rate limit
        raise
    with network_errors():
        socket = await api.session.ws_connect(
            url, autoping=False, proxy=api.client.proxy, timeout=aiohttp.ClientWSTimeout(ws_close=1)
        )
    async with socket:
        yield Connection(socket, host, clock)


def _refusal(frame: Json) -> Degraded | Unavailable:
    match reason := frame.get("reason"):
        case "link_disabled":
            return Degraded("Socket Mode is off. Turn it on in the Slack app's settings.")
        case "too_many_websockets":
            return Degraded("Other programs hold all the sockets of SLACK_APP_TOKEN. Stop them.")
    return Unavailable(f"Slack ended the connection ({reason}).")
