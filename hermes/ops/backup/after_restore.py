"""Bringing a restored database's queues up to date, so that nothing in them is done twice.

What the replaced home knows to be done is left, and what it had not begun goes on. Work of unknown
outcome is left too, and its person is told.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from agent.parking import parked
from gateway.inbound import cursors, inbox, restore_cutoff
from gateway.inbound.restore_cutoff import RestoreCutoff
from gateway.outbound import outbox
from hermes.ops.backup.former_home import FormerHome
from profiles.context import HomeContext
from profiles.data import Restore
from profiles.people import moved_chats
from profiles.people.identity import Address
from profiles.store import journal, leases
from profiles.store.database import Row, Transaction


@dataclass
class AfterRestore:
    """One restore's changes to the queues, in a SQLite database that is not in use yet."""

    ctx: HomeContext
    tx: Transaction
    former: FormerHome
    made_at: float
    cutoff: RestoreCutoff

    async def apply(self) -> list[str]:
        """Say in sentences what the next start will do, and what it will leave."""
        tx, former = self.tx, self.former
        restore = Restore(self.cutoff.at, former.continues_backup, former.tables, former.has_begun)
        await leases.revoke_all(tx)
        await parked.discard_all(tx)  # each has begun, and so is left or blocked below
        for row in former.tables["moved_chats"]:
            old, new = (Address(row["platform"], row[key]) for key in ("old_chat", "new_chat"))
            await moved_chats.move(self.ctx, tx, old, new)
        owed = await outbox.after_restore(tx, restore, self.made_at)
        left = await self._leave_doubtful(await inbox.after_restore(tx, restore))
        counts = {
            "Undelivered messages, which are sent unless the chat's history has them (where there "
            "is none, they are marked as possible repeats)": owed,
            "Messages that may have been answered, which are left": left,
            "Unanswered messages, which are answered": (await inbox.backlog(tx))["open"],
        }
        for data in self.ctx.data:
            counts |= await data.after_restore(tx, restore)
        lines = [f"{what}: {count}." for what, count in counts.items() if count]
        return [*lines, await self._later_messages()]

    async def _later_messages(self) -> str:
        if self.cutoff.from_now:
            await self.cutoff.save(self.tx)
            return "No message that was sent before now is answered."
        if not self.former.continues_backup:
            await self.cutoff.save(self.tx)
            return (
                "Nothing here shows what was answered since the backup. Whoever has written since "
                "where a platform has a history is asked to send again what is still needed."
            )
        for row in self.former.tables["marks"]:
            if row["name"] == restore_cutoff.MARK:  # what that home could not tell, neither can we
                await cursors.write(self.tx, "", row["name"], row["value"])
        return "What the replaced home has answered since the backup is not answered again."

    async def _leave_doubtful(self, unanswered: Iterable[Row]) -> int:
        """Close those that the replaced home had begun, and count those of unknown outcome."""
        tx, later = self.tx, {(r["platform"], r["key"]): r for r in self.former.tables["inbox"]}
        left = 0
        for entry in unanswered:
            since = later.get((entry["platform"], entry["key"]))
            if since and self._is_untouched(since) and not self.cutoff.from_now:
                continue
            await journal.delete(tx, inbox.run_of(entry["id"]))
            await inbox.finish_unanswered(tx, entry["platform"], entry["key"])
            if not since or since["state"] == "open":
                await self.cutoff.tell(self.ctx, tx, Address.parse(entry["address"]))
                left += 1
        return left

    def _is_untouched(self, entry: dict[str, Any]) -> bool:
        begun = entry["attempts"] or self.former.has_begun(inbox.run_of(entry["id"]))
        return entry["state"] == "open" and not (begun or entry["stopped"])
