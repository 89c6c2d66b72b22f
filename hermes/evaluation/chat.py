"""The chat platform of an evaluation, which lives in memory and keeps what it is sent."""

import asyncio
import itertools
import math

from adapters import base
from profiles.base.clock import Clock
from profiles.people.identity import Address

PERSON = base.Sender("1", "Alex")


class Chat(base.Platform):
    """A platform with one person, who has a private chat and may be in groups."""

    name = "chat"
    capabilities = base.Capabilities(
        hint="You are in a chat that shows simple Markdown.",
        sends_per_second=1000,
        chat_sends_per_second=1000,
        group_sends_per_second=1000,
        max_upload_bytes=2**24,
        max_download_bytes=0,
        stall_seconds=math.inf,
    )

    def __init__(self, clock: Clock, groups: tuple[str, ...]) -> None:
        self.sent: list[base.Outgoing] = []
        self._clock, self._ids = clock, itertools.count(1)
        self._chats = {"": PERSON.id} | {name: f"-{n}" for n, name in enumerate(groups, 100)}

    def address(self, group: str = "") -> Address:
        """Without a group, that of the private chat."""
        return Address(self.name, self._chats[group])

    def message(self, text: str, group: str = "") -> base.Message:
        number = str(next(self._ids))
        return base.Message(
            key=number,
            id=number,
            address=self.address(group),
            sender=PERSON,
            text=text,
            at=self._clock.now(),
            private=not group,
            addressed=True,
            chat_title=group,
            live=True,
        )

    async def listen(self, host: base.Host) -> None:
        host.alive()
        await asyncio.Event().wait()

    def render(self, markdown: str) -> list[base.Part]:
        return [base.Part(markdown)]

    async def send(self, outgoing: base.Outgoing) -> base.SendOutcome:
        self.sent.append(outgoing)
        return base.Acknowledged(str(next(self._ids)))

    async def is_up(self) -> bool:
        return True

    async def close(self) -> None:
        pass
