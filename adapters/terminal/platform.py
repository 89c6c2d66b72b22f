"""The gateway's side of the terminal. Clients attach through the home's socket."""

import asyncio
import base64
import math
import uuid

from adapters.base import (
    REPEAT_MARK,
    Acknowledged,
    Capabilities,
    Host,
    Message,
    Outgoing,
    Part,
    Platform,
    RetryLater,
    Sender,
    SendOutcome,
    Unknown,
)
from profiles.clock import Clock
from profiles.identity import Address
from profiles.people import TERMINAL
from profiles.wire import Json, Wire

RECEIPT_SECONDS = 10
OWNER = Sender("local", "Owner")


class Terminal(Platform):
    name = TERMINAL
    capabilities = Capabilities(
        hint="You are in a terminal that shows Markdown.",
        sends_per_second=1000,
        chat_sends_per_second=15,
        group_sends_per_second=15,
        max_upload_bytes=50 * 2**20,
        max_download_bytes=0,
        stall_seconds=math.inf,
        preview_after_seconds=0,
        max_answer_length=None,
    )

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._host: asyncio.Future[Host] = asyncio.get_running_loop().create_future()
        self._clients: dict[Wire, str] = {}  # to the chat that each is in
        self._receipts: dict[str, asyncio.Event] = {}

    async def listen(self, host: Host) -> None:
        self._host.set_result(host)
        host.alive()
        await self._clock.sleep(math.inf)

    async def attend(self, wire: Wire, hello: Json) -> None:
        """Serve one client until it leaves."""
        host, chat = await asyncio.shield(self._host), hello["chat"]
        wire.send(commands=dict(host.commands))
        self._clients[wire] = chat
        host.alive()
        try:
            while line := await wire.receive():
                if "seen" not in line:
                    await host.receive([self._message(chat, line)])
                elif receipt := self._receipts.get(line["seen"]):
                    receipt.set()
        finally:
            del self._clients[wire]

    def render(self, markdown: str) -> list[Part]:
        return [Part(markdown)]

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        file = outgoing.file
        shown = self._broadcast(
            outgoing.address,
            key=outgoing.key,
            text=outgoing.part.text + REPEAT_MARK * outgoing.possible_repeat,
            purpose=outgoing.purpose,
            reply_to=outgoing.reply_to,
            buttons=[(button.label, button.command) for button in outgoing.buttons],
            file=file and (file.name, base64.b64encode(file.data).decode()),
        )
        if not shown:
            return RetryLater("no terminal is attached; run `hermes chat`")
        receipt = self._receipts[outgoing.key] = asyncio.Event()
        try:
            seen = await self._clock.wait(receipt, RECEIPT_SECONDS)
        finally:
            del self._receipts[outgoing.key]
        return Acknowledged(outgoing.key) if seen else Unknown("the terminal did not confirm it")

    async def is_up(self) -> bool:
        return bool(self._clients)

    async def close(self) -> None:
        for wire in self._clients:
            wire.close()

    async def post_preview(self, address: Address, part: Part) -> SendOutcome:
        return await self.edit(address, uuid.uuid4().hex, part)

    async def edit(self, address: Address, message_id: str, part: Part) -> SendOutcome:
        self._broadcast(address, preview=part.text)
        return Acknowledged(message_id)

    async def delete(self, address: Address, message_id: str) -> SendOutcome:
        return await self.edit(address, message_id, Part(""))

    def _broadcast(self, address: Address, **fields: object) -> bool:
        wires = [wire for wire, chat in self._clients.items() if chat == address.chat]
        for wire in wires:
            wire.send(**fields)
        return bool(wires)

    def _message(self, chat: str, line: Json) -> Message:
        return Message(
            key=line["id"],
            id=line["id"],
            address=Address(self.name, chat),
            sender=OWNER,
            text=line["text"],
            at=self._clock.now(),
            private=True,
            steers=line["steers"],
        )
