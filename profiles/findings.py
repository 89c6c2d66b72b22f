"""What a check of the set-up has found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    status: Literal["ok", "warning", "fault"]  # with a warning, the bot still answers
    text: str  # unless it is ok, the cause and the remedy
