"""The chat: each open page is one more client of the home's socket, like a terminal."""

import asyncio
import contextlib
from typing import assert_never

from aiohttp import WSMsgType, web
from pydantic import Base64Bytes, BaseModel, ValidationError

from adapters import control_socket
from adapters.terminal.client import (
    MAX_ATTACHED_BYTES,
    Arrival,
    Client,
    ClientMessage,
    Preview,
    join,
)
from agent.tools.chat import MAX_FILE_BYTES
from hermes.console.auth import PROTOCOL
from hermes.console.markdown import blocks_of
from hermes.console.transcript import COMMAND_SLOT, OWNERS_CHAT, Transcript
from profiles.base.errors import HermesError
from profiles.base.tasks import cancel_on
from profiles.content import File
from profiles.context import HomeContext
from profiles.workspace import Workspace


class _Frame(BaseModel):
    """A frame from the page: a receipt, or else a message."""

    seen: str = ""
    text: str = ""
    files: list[tuple[str, Base64Bytes]] = []


class ChatRoutes:
    """The HTTP handlers of the console's chat."""

    def __init__(self, ctx: HomeContext) -> None:
        self._ctx = ctx

    async def relay(self, request: web.Request) -> web.WebSocketResponse:
        ctx = self._ctx
        transcript = Transcript(ctx, await ctx.profiles.open(OWNERS_CHAT.chat))
        page = web.WebSocketResponse(
            protocols=[PROTOCOL], heartbeat=30, max_msg_size=2 * MAX_ATTACHED_BYTES, compress=False
        )
        async with control_socket.attach(ctx.home, "chat", chat=OWNERS_CHAT.chat) as connection:
            relay = _Relay(await join(connection), page, transcript)
            await page.prepare(request)
            # Either side may go at any moment. The page comes back, and nothing unseen is lost.
            with contextlib.suppress(ConnectionError, HermesError):
                await cancel_on(relay.from_page(), relay.to_page())
        return page

    async def file(self, request: web.Request) -> web.Response:
        """A file of the owner's workspace, for one that was sent before the page was opened."""
        workspace = Workspace(await self._ctx.profiles.open(OWNERS_CHAT.chat))
        path = request.query.get("path", "")
        data = await asyncio.to_thread(workspace.read_bytes, path, MAX_FILE_BYTES)
        return web.Response(body=data, content_type="application/octet-stream")


class _Relay:
    """The relay between one page's WebSocket and its client of the home's socket."""

    def __init__(self, client: Client, page: web.WebSocketResponse, transcript: Transcript) -> None:
        self._client, self._page, self._transcript = client, page, transcript
        client.on_stored = self._on_stored

    async def from_page(self) -> None:
        async for message in self._page:
            if message.type is not WSMsgType.TEXT:
                return
            try:
                await self._on_frame(_Frame.model_validate_json(message.data))
            except ValidationError:
                await self._send("refused", text="That message could not be read. Reload the page.")
            except HermesError as error:
                await self._send("refused", text=str(error))

    async def _on_frame(self, frame: _Frame) -> None:
        if frame.seen:
            self._client.confirm(frame.seen)
        elif frame.text.strip() or frame.files:
            self._client.say(frame.text, steers=True, files=[File(*file) for file in frame.files])
        else:
            raise HermesError("The message is empty.")

    async def _on_stored(self, message: ClientMessage) -> None:
        """Until this, the page keeps the text in its box."""
        await self._send("item", kind="said", text=message.text, files=message.files, own=True)

    async def to_page(self) -> None:
        transcript = self._transcript
        shown = await transcript.version()
        await self._send("history", commands=self._client.commands, **await transcript.snapshot())
        await self._send("sessions", **await transcript.sessions())
        while True:
            match event := await self._client.next():
                case Preview(text):
                    await self._send("preview", blocks=await asyncio.to_thread(blocks_of, text))
                case ClientMessage(text=text, files=files):
                    await self._send("item", kind="said", text=text, files=files)
                case Arrival():
                    item = await transcript.item_for(event)
                    before, shown = shown, await transcript.version()
                    # A home's first turn begins a session too, but the page has seen all of that.
                    if shown != before and (before.session or item["slot"] == COMMAND_SLOT):
                        await self._send("history", **await transcript.snapshot())
                    await self._send("item", **item)
                    await self._send("sessions", **await transcript.sessions())
                case _:
                    assert_never(event)

    async def _send(self, event: str, **fields: object) -> None:
        await self._page.send_json({"event": event, **fields})
