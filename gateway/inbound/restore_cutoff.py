"""The time of a restore, before which a message may have been answered by the home that is lost."""

import contextlib
import functools
import time
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from gateway.inbound import cursors
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.store.database import Queries, Transaction
from profiles.store.outbox import OutboxMessage

CURSOR = "restored"
NOTICE = (
    "I was restored from a backup, and cannot tell whether I had dealt with your latest messages "
    "here. I have skipped them, so that nothing is done twice. Send again what you still need."
)


class RestoreCutoff(BaseModel):
    """The time of a restore, by the wall clock and by the monotonic clock."""

    at: float
    from_now: bool  # the operator has asked to skip earlier messages without a notice
    boot: str = ""
    uptime: float = 0

    @classmethod
    def starting(cls, now: float, *, from_now: bool) -> Self:
        return cls(at=now, from_now=from_now, boot=_boot_id(), uptime=time.monotonic())

    @classmethod
    async def load(cls, db: Queries) -> Self | None:
        stored = (await cursors.read(db, "")).get(CURSOR)
        return cls.model_validate_json(stored) if stored else None

    async def save(self, tx: Transaction) -> None:
        await cursors.write(tx, "", CURSOR, self.model_dump_json())

    def corrected_time(self, now: float) -> float:
        """A clock that was fast at the restore may have been corrected since."""
        since = time.monotonic() - self.uptime if self.boot and self.boot == _boot_id() else 0
        return min(self.at, now - since)

    async def notify_chat(self, ctx: HomeContext, tx: Transaction, address: Address) -> None:
        if not self.from_now:
            key = f"restored:{self.at}:{address}"
            await ctx.outbox.add(tx, address, OutboxMessage(text=NOTICE), key)


@functools.cache
def _boot_id() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return ""
