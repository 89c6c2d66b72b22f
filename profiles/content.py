"""What can be sent to a chat besides text."""

from dataclasses import dataclass
from typing import Literal

# An answer or a failure ends the exchange that a message began; a notice does not.
Purpose = Literal["answer", "failure", "notice"]


@dataclass(frozen=True, slots=True)
class Button:
    """Pressing it is the same as typing `command`, so it needs no state and survives a restart."""

    label: str
    command: str  # at most 64 bytes, the least that any platform carries


@dataclass(frozen=True, slots=True)
class File:
    name: str
    data: bytes
