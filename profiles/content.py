"""The content of a chat message besides text: buttons and files."""

from dataclasses import dataclass
from typing import Literal

# An answer or a failure ends the exchange that a message began; a notice does not.
Purpose = Literal["answer", "failure", "notice"]


@dataclass(frozen=True, slots=True)
class Button:
    """A button that acts as if `command` were typed, so it has no state and survives a restart."""

    label: str
    command: str  # at most 64 bytes, the least that any platform carries


@dataclass(frozen=True, slots=True)
class File:
    """A file to send, held in memory."""

    name: str
    data: bytes
