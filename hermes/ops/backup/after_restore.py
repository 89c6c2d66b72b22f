"""Bringing a restored database's queues up to date, so that nothing in them is done twice.

What the replaced home knows to be done is left, and what it had not begun goes on. Work of unknown
outcome is left too, and its person is told.
"""

from dataclasses import dataclass, field
from typing import Any

from gateway.inbound import cursors, inbox, restore_cutoff
from gateway.inbound.restore_cutoff import RestoreCutoff
from hermes.ops.backup.former_home import FormerHome
from profiles.context import HomeContext
from profiles.data import Restore
from profiles.people import moved_chats
from profiles.people.identity import Address
from profiles.store import schema
from profiles.store.database import Transaction, places

_OWED = "state IN ('pending', 'sending')"


@dataclass
class AfterRestore:
    """One restore's changes to the queues, in a SQLite database that is not in use yet."""

    ctx: HomeContext
    tx: Transaction
    former: FormerHome
    made_at: float
    cutoff: RestoreCutoff
    _columns: dict[str, dict[str, str]] = field(default_factory=dict, init=False)

    async def apply(self) -> list[str]:
        """Say in sentences what the next start will do, and what it will leave."""
        tx = self.tx
        await tx.execute("DELETE FROM leases")
        await tx.execute("DELETE FROM parked")  # each has begun, and so is left or blocked below
        for row in self.former.tables["moved_chats"]:
            old, new = (Address(row["platform"], row[key]) for key in ("old_chat", "new_chat"))
            await moved_chats.move(self.ctx, tx, old, new)
        counts = {
            "Undelivered messages, which are sent unless the chat's history has them (where there "
            "is none, they are marked as possible repeats)": await self._outbox(),
            "Messages that may have been answered, which are left": await self._inbox(),
            "Unanswered messages, which are answered": await tx.value(
                "SELECT COUNT(*) FROM inbox WHERE state = 'open'"
            ),
        }
        former = self.former
        restore = Restore(self.cutoff.at, former.continues_backup, former.tables, former.has_begun)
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

    async def _outbox(self) -> int:
        tx, tables = self.tx, self.former.tables
        if self.former.continues_backup:
            await tx.execute(f"DELETE FROM outbox WHERE {_OWED}")
        # What was owed then has probably been sent since.
        await tx.execute(
            f"""UPDATE outbox SET state = 'pending', doubts = 1,
                                  first_tried_at = COALESCE(first_tried_at, $1)
                WHERE {_OWED} AND platform <> 'terminal'""",
            self.made_at,
        )
        files = {row["obligation"]: row["data"] for row in tables["outbox_files"]}
        for row in tables["outbox"]:
            doubts = row["doubts"] + (row["state"] == "sending")
            changes = {"state": "pending", "doubts": doubts, "cut_from": None}
            if (added := await self._copy("outbox", row | changes)) and row["id"] in files:
                await tx.execute(
                    "INSERT INTO outbox_files VALUES ($1, $2)", added, files[row["id"]]
                )
        return int(await tx.value(f"SELECT COUNT(*) FROM outbox WHERE {_OWED}"))

    async def _inbox(self) -> int:
        tx, later = self.tx, {(r["platform"], r["key"]): r for r in self.former.tables["inbox"]}
        for row in self.former.tables["horizons"]:
            if row["address"]:
                await inbox.move_watermark(tx, row["address"], row["sent_at"])
        await self._skip_used_ids()
        known = {(row[0], row[1]) for row in await tx.all("SELECT platform, key FROM inbox")}
        for key, row in later.items():
            if key not in known:
                done = {} if row["state"] == "open" else {"state": "done", "message": None}
                await self._copy("inbox", row | done)
        left = 0
        for entry in await tx.all("SELECT * FROM inbox WHERE state = 'open'"):
            since = later.get((entry["platform"], entry["key"]))
            if since and self._is_untouched(since) and not self.cutoff.from_now:
                continue
            await tx.execute("DELETE FROM journal WHERE run = $1", inbox.run_of(entry["id"]))
            await tx.execute(
                "UPDATE inbox SET state = 'done', message = NULL WHERE id = $1", entry["id"]
            )
            if not since or since["state"] == "open":
                await self.cutoff.tell(self.ctx, tx, Address.parse(entry["address"]))
                left += 1
        return left

    def _is_untouched(self, entry: dict[str, Any]) -> bool:
        begun = entry["attempts"] or self.former.has_begun(inbox.run_of(entry["id"]))
        return entry["state"] == "open" and not (begun or entry["stopped"])

    async def _skip_used_ids(self) -> None:
        """Runs are named by their message's id, and so are the keys of what they send."""
        await self.tx.execute(
            "UPDATE sqlite_sequence SET seq = MAX(seq, $1) WHERE name = 'inbox'",
            max((row["id"] for row in self.former.tables["inbox"]), default=0),
        )

    async def _copy(self, table: str, row: dict[str, Any]) -> int | None:
        """Add one of the replaced home's rows under a new id, unless its key is there."""
        self._columns = self._columns or await schema.tables(self.tx)
        names = [name for name in row if name != "id" and name in self._columns[table]]
        added: int | None = await self.tx.value(
            f"""INSERT INTO {table} ({", ".join(names)}) VALUES ({places(len(names))})
                ON CONFLICT DO NOTHING RETURNING rowid""",
            *(row[name] for name in names),
        )
        return added
