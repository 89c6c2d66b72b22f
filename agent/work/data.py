"""The board's tables in a profile's lifecycle: merges, erasure, moved threads and restores."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

from agent.work import store
from profiles.base.errors import HermesError
from profiles.content import Button
from profiles.context import HomeContext
from profiles.data import MAY_BE_DONE, ProfileData, Restore
from profiles.people.identity import Address
from profiles.store.database import Queries, Transaction
from profiles.store.outbox import OutboxMessage


@dataclass(frozen=True)
class WorkData(ProfileData):
    """The tables `goals`, `tasks` and `task_needs`."""

    ctx: HomeContext

    outlives_person = ("goals", "tasks")  # a group keeps the work that a member began
    progress_queries = {"tasks": store.PROGRESS}  # noqa: RUF012

    async def is_busy(self, db: Queries, profile: str) -> bool:
        return await store.any_leased(db, profile)

    async def interrupt(self, tx: Transaction, person: str) -> None:
        """A task takes its person's rights at each step, so its present one must end."""
        for name in await store.leases_of(tx, person):
            tx.signal(name)

    async def before_merge(self, tx: Transaction, source: str, target: str) -> None:
        """A clashing folder is renamed, and work that names it would go on in the other one."""
        for row in await store.unfinished_in_repositories(tx, source):
            kind, top = row["kind"], (*Path(row["repository"]).parts, ".git")[0]
            both = [self.ctx.home.profiles / name / "workspace" / top for name in (source, target)]
            if top != "/" and await asyncio.to_thread(all, map(os.path.lexists, both)):
                raise HermesError(
                    f"Both workspaces have `{top}`, and {kind} {row['id']} of {source} is "
                    f"unfinished there, so nothing was changed. End that {kind}, or rename "
                    f"`{top}` in {target}."
                )

    async def move_chat(self, tx: Transaction, old: Address, new: Address) -> None:
        await store.move_chat(tx, old, new)

    async def move_thread(self, tx: Transaction, thread: Address, source: str, target: str) -> None:
        await store.move_thread(tx, thread, source, target)

    async def after_restore(self, tx: Transaction, restore: Restore) -> dict[str, int]:
        later = {row["id"]: (row["state"], row["step"]) for row in restore.rows["tasks"]}
        blocked = 0
        for task in await store.tasks_where(tx, "state IN ('ready', 'running', 'review')"):
            if later.get(task.id) == ("ready", task.step) and task.state == "ready":
                continue
            await store.update(tx, task, state="blocked", note=MAY_BE_DONE)
            notice = OutboxMessage(
                text=f"I have blocked task {task.id}. {MAY_BE_DONE}",
                buttons=[Button("Go on with it", f"/board release {task.id}")],
                profile=task.profile,
            )
            address = await self.ctx.people.reply_address(task.person, Address.parse(task.address))
            await self.ctx.outbox.add(tx, address, notice)
            blocked += 1
        return {"Tasks that may have gone further, which are blocked": blocked}
