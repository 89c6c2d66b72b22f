"""A group chat's messages as its platform keeps them, including those that were not for the bot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from profiles.people.identity import Address

MAX_THREADS = 10  # each costs a request


@dataclass(frozen=True, slots=True)
class ChannelMessage:
    """One message of a group chat."""

    id: str
    at: float
    author: str
    text: str
    thread: str = ""  # the id of the message that opens its thread


@dataclass(frozen=True, slots=True)
class ChannelHistory:
    """The messages of a period, in any order."""

    messages: Sequence[ChannelMessage]
    has_all_threads: bool = True


@runtime_checkable
class ReadsHistory(Protocol):
    """A platform that gives a group's history, whether or not `listen` is connected.

    The methods raise Unavailable during an outage, or else a HermesError with the remedy.
    """

    async def may_read(self, address: Address, user: str) -> bool:
        """Whether the user can read the history of that chat, and of its thread if it has one."""

    async def history(
        self, address: Address, since: float, until: float, limit: int
    ) -> ChannelHistory:
        """At least the period's last `limit` messages, and those in up to MAX_THREADS threads.

        A private thread is left out, unless it is the address's own.
        """
