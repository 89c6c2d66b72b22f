"""The adapter's durable notes."""

from collections.abc import Sequence

from adapters.base import Host, Message


class Marks:
    """The durable notes of one bot. Another bot's token in the same home starts afresh.

    read:<channel>     the id up to which the channel has been handed over
    floor              the same, for all the channels that have no mark of their own
    dm:<person>        the person's channel, as a bot cannot list its DMs
    threads:<channel>  set once a thread of that channel has been in use
    commands           a digest of the registered commands
    """

    def __init__(self, host: Host, bot_id: str) -> None:
        self._host = host
        self._prefix = f"{bot_id}:"
        self._values: dict[str, str] = {}

    async def load(self) -> None:
        self._values = {
            name.removeprefix(self._prefix): value
            for name, value in (await self._host.marks()).items()
            if name.startswith(self._prefix)
        }

    def get(self, name: str) -> str:
        return self._values.get(name, "")

    def read(self, channel: str) -> int:
        return int(self.get(f"read:{channel}") or 0)

    def floor(self) -> int:
        return int(self.get("floor") or 0)

    def dms(self) -> list[str]:
        return [value for name, value in self._values.items() if name.startswith("dm:")]

    async def commit(self, events: Sequence[Message], marks: dict[str, str]) -> None:
        changed = {name: value for name, value in marks.items() if value != self.get(name)}
        if events or changed:
            await self._host.receive(events, {self._prefix + n: v for n, v in changed.items()})
            self._values |= changed
