"""Bringing a restored database's queues up to date, so that nothing in them is done twice.

What the replaced home knows to be done is left, and what it had not begun goes on. Work of unknown
outcome is left too, and its person is told.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from cron import runs
from cron.store import ScheduledJob
from gateway.inbound import cursors, inbox, restore_cutoff
from gateway.inbound.restore_cutoff import RestoreCutoff
from hermes.ops.backup.former_home import FormerHome
from profiles.content import Button
from profiles.context import HomeContext
from profiles.people import moved_chats
from profiles.people.identity import Address
from profiles.store import schema
from profiles.store.database import Transaction, places
from profiles.store.outbox import OutboxMessage, privately

_OWED = "state IN ('pending', 'sending')"
_MAY_BE_DONE = "I was restored from a backup, and it may have been done since."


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
            await moved_chats.move(tx, old, new)
        counts = {
            "Undelivered messages, which are sent unless the chat's history has them (where there "
            "is none, they are marked as possible repeats)": await self._outbox(),
            "Messages that may have been answered, which are left": await self._inbox(),
            "Unanswered messages, which are answered": await tx.value(
                "SELECT COUNT(*) FROM inbox WHERE state = 'open'"
            ),
            "Jobs whose run may have been done, which wait for their next": await self._jobs(),
            "Tasks that may have gone further, which are blocked": await self._tasks(),
        }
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

    async def _jobs(self) -> int:
        later = {(row["profile"], row["job"]): row for row in self.former.tables["jobs"]}
        left = 0
        for row in await self.tx.all("SELECT * FROM jobs"):
            planned, since = ScheduledJob.of(row), later.get((row["profile"], row["job"]))
            if since and since["schedule"] == row["schedule"] and since["fired"] >= row["fired"]:
                doubtful = await self._catch_job_up(planned, since)
            elif planned.job.text and not self.former.continues_backup:
                continue  # a reminder twice does less harm than none
            else:
                doubtful = await self._skip_runs(planned) | await self._skip_due_time(planned)
            if doubtful:
                left += 1
                text = f"I skipped a run of {planned.job.label}. {_MAY_BE_DONE}"
                outbox_message = OutboxMessage(text=text, profile=planned.profile)
                await self.ctx.outbox.add(self.tx, privately(planned.creator), outbox_message)
        return left

    async def _catch_job_up(self, planned: ScheduledJob, since: dict[str, Any]) -> bool:
        """Take the replaced home's state of the job, and say whether that was in mid-run."""
        key, doubtful = (planned.profile, planned.job.id), False
        await self._skip_runs(planned)
        for run in self.former.tables["job_runs"]:
            if (run["profile"], run["job"]) != key:
                continue
            if run["crashes"] or self.former.has_begun(run["run"]):
                doubtful = True
            else:
                await self.tx.execute("DELETE FROM job_runs WHERE run = $1", run["run"])
                await self._copy("job_runs", run)
        planned = replace(planned, fired=since["fired"])
        following = planned.next_at and (since["next_at"] or planned.due_after(self.cutoff.at))
        await self.tx.execute(
            """UPDATE jobs SET next_at = $3, last_at = $4, fired = $5
               WHERE profile = $1 AND job = $2""",
            *key,
            following,
            since["last_at"],
            planned.fired,
        )
        return doubtful

    async def _skip_runs(self, planned: ScheduledJob) -> bool:
        rows = await self.tx.all(
            """UPDATE job_runs SET state = 'skipped', detail = $3, finished_at = $4
               WHERE profile = $1 AND job = $2 AND state = 'open' RETURNING run""",
            planned.profile,
            planned.job.id,
            _MAY_BE_DONE,
            self.cutoff.at,
        )
        for row in rows:
            await self.tx.execute("DELETE FROM journal WHERE run LIKE $1", f"{row['run']}%")
        return bool(rows)

    async def _skip_due_time(self, planned: ScheduledJob) -> bool:
        now = self.cutoff.at
        if planned.next_at is None or planned.next_at > now:
            return False
        await runs.add(self.tx, planned, planned.next_at, skipped=_MAY_BE_DONE, now=now)
        await self.tx.execute(
            "UPDATE jobs SET next_at = $3, last_at = $4 WHERE profile = $1 AND job = $2",
            planned.profile,
            planned.job.id,
            planned.due_after(now),
            now,
        )
        return True

    async def _tasks(self) -> int:
        later = {row["id"]: (row["state"], row["step"]) for row in self.former.tables["tasks"]}
        blocked = 0
        for task in await self.tx.all(
            "SELECT * FROM tasks WHERE state IN ('ready', 'running', 'review')"
        ):
            if later.get(task["id"]) == ("ready", task["step"]) and task["state"] == "ready":
                continue
            await self.tx.execute(
                "UPDATE tasks SET state = 'blocked', note = $2 WHERE id = $1",
                task["id"],
                _MAY_BE_DONE,
            )
            outbox_message = OutboxMessage(
                text=f"I have blocked task {task['id']}. {_MAY_BE_DONE}",
                buttons=[Button("Go on with it", f"/board release {task['id']}")],
                profile=task["profile"],
            )
            address = await self.ctx.people.still_at(task["person"], Address.parse(task["address"]))
            await self.ctx.outbox.add(self.tx, address, outbox_message)
            blocked += 1
        return blocked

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
