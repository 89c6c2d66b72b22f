"""A terminal's side of the conversation, apart from how it is drawn."""

import asyncio
import base64
import re
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from profiles.errors import HermesError
from profiles.wire import Json, Wire

# A model's text must not be able to drive the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True, slots=True)
class Arrival:
    text: str
    purpose: str
    reply_to: str


class Client:
    def __init__(self, wire: Wire, commands: dict[str, str]) -> None:
        self._wire, self.commands = wire, commands
        self.on_preview: Callable[[str], None] = lambda _: None

    def say(self, text: str, *, steers: bool) -> str:
        """Return the id that the answer will reply to."""
        message_id = uuid.uuid4().hex
        self._wire.send(id=message_id, text=text, steers=steers)
        return message_id

    async def receive(self, show: Callable[[Arrival], None]) -> Arrival:
        """Show the next message, and only then confirm it."""
        while line := await self._wire.receive():
            if "preview" in line:
                self.on_preview(_CONTROLS.sub("", line["preview"]))
                continue
            text = _CONTROLS.sub("", await _text_of(line))
            show(arrival := Arrival(text, line["purpose"], line["reply_to"]))
            self._wire.send(seen=line["key"])
            return arrival
        raise HermesError("The gateway has stopped. Any answer will be here when you come back.")


async def join(wire: Wire) -> Client:
    if (greeting := await wire.receive()) is None:
        raise HermesError("The gateway closed the connection. See its log.")
    return Client(wire, greeting["commands"])


async def _text_of(line: Json) -> str:
    if line["file"]:
        return f"Saved a file: `{await asyncio.to_thread(_save, *line['file'])}`"
    typed = [f"- {label}: `{command}`" for label, command in line["buttons"] if label != command]
    return "\n\n".join(filter(None, (line["text"], "\n".join(typed))))


def _save(name: str, encoded: str) -> Path:
    path = Path(tempfile.mkdtemp(prefix="hermes-")) / Path(name).name
    path.write_bytes(base64.b64decode(encoded))
    return path
