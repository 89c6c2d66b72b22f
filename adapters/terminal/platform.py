"""The gateway's side of the terminal. Clients attach through the home's socket."""

import asyncio
import base64
import math
import uuid
from dataclasses import dataclass, field

from adapters.base import (
    REPEAT_MARK,
    Acknowledged,
    Attachment,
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
from adapters.control_socket import Json, Wire
from adapters.terminal import detached, events
from adapters.terminal.client import MAX_ATTACHED_BYTES
from agent.events import Event
from profiles.base.clock import Clock
from profiles.people.directory import TERMINAL
from profiles.people.identity import Address
from profiles.store.database import Database

RECEIPT_SECONDS = 10
NOBODY_THERE = "no terminal is attached; run `hermes chat`"
OWNER = Sender("local", "Owner")


@dataclass
class _Seat:
    """One attached client."""

    address: Address
    follows: bool  # wants each event of a turn
    asked: set[str] = field(default_factory=set)  # the ids of its own messages


class Terminal(Platform):
    name = TERMINAL
    capabilities = Capabilities(
        hint="You are in a terminal that shows Markdown.",
        sends_per_second=1000,
        chat_sends_per_second=15,
        group_sends_per_second=15,
        max_upload_bytes=50 * 2**20,
        max_download_bytes=MAX_ATTACHED_BYTES,
        stall_seconds=math.inf,
        preview_after_seconds=0,
        max_answer_length=None,
    )

    def __init__(self, db: Database, clock: Clock) -> None:
        self._db, self._clock = db, clock
        self._host: asyncio.Future[Host] = asyncio.get_running_loop().create_future()
        self._clients: dict[Wire, _Seat] = {}
        self._receipts: dict[tuple[Wire, str], asyncio.Event] = {}

    async def listen(self, host: Host) -> None:
        self._host.set_result(host)
        host.alive()
        await self._clock.sleep(math.inf)

    async def attend(self, wire: Wire, hello: Json) -> None:
        """Serve one client until it leaves."""
        host = await asyncio.shield(self._host)
        seat = _Seat(Address(self.name, hello["chat"], hello.get("thread", "")), "follows" in hello)
        wire.send(commands=dict(host.commands))
        self._clients[wire] = seat
        host.alive()
        try:
            while line := await wire.receive():
                if "seen" not in line:
                    await self._take(host, wire, self._message(seat.address, line))
                elif receipt := self._receipts.get((wire, line["seen"])):
                    receipt.set()
        finally:
            del self._clients[wire]

    async def _take(self, host: Host, speaker: Wire, message: Message) -> None:
        self._clients[speaker].asked.add(message.id)
        names = [each.name for each in message.attachments]
        for wire in self._wires_at(message.address):
            if wire is not speaker:
                wire.send(said=message.text, id=message.id, files=names)
        await host.receive([message])
        speaker.send(stored=message.id)

    async def download(self, attachment: Attachment) -> bytes:
        return await asyncio.to_thread(base64.b64decode, attachment.ref)

    def render(self, markdown: str) -> list[Part]:
        return [Part(markdown)]

    async def send(self, outgoing: Outgoing) -> SendOutcome:
        address, file = outgoing.address, outgoing.file
        wires = self._wires_at(address)
        others = {seat.address.thread for seat in self._clients.values()} - {address.thread}
        if await detached.give_way(self._db, address, blocking=bool(others) and not wires):
            return RetryLater(NOBODY_THERE, after=detached.MOMENT)
        if not wires:
            return RetryLater(NOBODY_THERE)
        # Everyone sees it, but while the one who asked is there, no other can take it for them.
        askers = [w for w in self._wires_at(address) if outgoing.reply_to in self._clients[w].asked]
        receipt = asyncio.Event()
        awaited = {(wire, outgoing.key): receipt for wire in askers or wires}
        self._receipts |= awaited
        self._broadcast(
            address,
            key=outgoing.key,
            text=outgoing.part.text + REPEAT_MARK * outgoing.possible_repeat,
            purpose=outgoing.purpose,
            reply_to=outgoing.reply_to,
            buttons=[(button.label, button.command) for button in outgoing.buttons],
            file=file and (file.name, base64.b64encode(file.data).decode()),
        )
        try:
            seen = await self._clock.wait(receipt, RECEIPT_SECONDS)
        finally:
            for each in awaited:
                del self._receipts[each]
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

    def follow(self, address: Address, event: Event) -> None:
        for wire in self._wires_at(address):
            if self._clients[wire].follows:
                wire.send(**events.encode(event))

    def _wires_at(self, address: Address) -> list[Wire]:
        address = detached.destination(address)
        return [wire for wire, seat in self._clients.items() if seat.address == address]

    def _broadcast(self, address: Address, **fields: object) -> None:
        for wire in self._wires_at(address):
            wire.send(**fields)

    def _message(self, address: Address, line: Json) -> Message:
        # A file is its own reference, so it is committed with its message and goes with it.
        attachments = tuple(
            Attachment(ref=data, name=name, size=len(data.rstrip("=")) * 3 // 4)
            for name, data in line.get("files", ())
        )
        return Message(
            key=line["id"],
            id=line["id"],
            address=address,
            sender=OWNER,
            text=line["text"],
            at=self._clock.now(),
            private=True,
            attachments=attachments,
            steers=line["steers"],
            folder=line.get("folder", ""),
        )
