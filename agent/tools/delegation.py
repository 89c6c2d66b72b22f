"""`delegate_task`: children with a fresh context, and no more rights or budget than the parent."""

import asyncio
import contextlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pydantic import Field

from agent.context.prompt import template
from agent.core import STOPPED, Agent
from agent.events import Drafted, Event, Planned
from agent.messages import UserMessage
from agent.tool import Action, Arguments, Effect, Output, Tool, ToolContext
from agent.turn import Answer, Ending, IterationBudget, Spending, Turn, nobody_steers
from profiles.concurrency import ungrouped
from profiles.errors import HermesError
from profiles.household import Household
from profiles.identity import Address, Identity, Role
from profiles.profile import Profile
from profiles.store.database import Row, StoreError

NAME = "delegate_task"
MAX_TASKS = 8
MAX_AT_ONCE = 3
MAX_DEPTH = 2
CHILD = "/child-"  # in a run's key, once for each level
TALKING_TOOLS = frozenset({"clarify", "send_file", "send_message"})
INTERRUPTED = Answer("The gateway stopped before this task ended.", Ending.FAILED)


class Task(Arguments):
    goal: str = Field(min_length=1)
    context: str = ""


class DelegateTask(Arguments):
    goal: str = ""
    context: str = Field(default="", description="All that they need: they see none of this chat.")
    tasks: list[Task] = Field(default=[], max_length=MAX_TASKS)


@dataclass(frozen=True)
class Delegation:
    household: Household
    agent: Agent

    def tool(self) -> Tool[DelegateTask]:
        return Tool(
            name=NAME,
            description="Delegate a goal, or several tasks in parallel, to subagents that have "
            "your tools and a fresh context. Returns their reports.",
            arguments=DelegateTask,
            handler=self._delegate,
            action=_action,
            rare=True,
        )

    async def close_interrupted(self) -> None:
        """At start-up, write the records of the children that a crash cut off."""
        await self._close(await self.household.db.all("SELECT * FROM delegations"))

    async def keep_closing_orphans(self) -> None:
        """Among workers, a child is known to be cut off only once its topmost parent has ended."""
        orphans = """SELECT * FROM delegations d WHERE NOT EXISTS (
                         SELECT 1 FROM journal WHERE journal.run = split_part(d.run, $1, 1)
                     )"""
        while True:
            await self.household.clock.sleep(self.household.settings.cluster.lease_seconds)
            with contextlib.suppress(StoreError):
                await self._close(await self.household.db.all(orphans, CHILD))

    async def _close(self, delegations: list[Row]) -> None:
        for row in delegations:
            address = Address.parse(row["address"])
            child = Turn(
                key=row["run"],
                kind=row["kind"],
                identity=Identity(row["person"], "", Role.MEMBER, row["profile"], address),
                profile=Profile(row["profile"], self.household.home),
                started_at=row["started_at"],
                iterations=IterationBudget(0),
            )
            await self.agent.journal.restore(child)
            await self._conclude([child], {child.key: INTERRUPTED})

    async def _delegate(self, arguments: DelegateTask, context: ToolContext) -> Output:
        tasks = [*([Task(goal=arguments.goal)] if arguments.goal.strip() else []), *arguments.tasks]
        if not tasks:
            raise HermesError("Give a goal, or a list of tasks.")
        children = [self._child(context.turn, task, arguments.context) for task in tasks]
        answers: dict[str, Answer] = {}
        slots, outlast = asyncio.Semaphore(MAX_AT_ONCE), self.household.outlast

        async def run(child: Turn) -> None:
            async with slots:
                await outlast(self._begin, child)
                answers[child.key] = await outlast(self.agent.run, child)
                await outlast(self._conclude, [child], answers)

        try:
            with ungrouped():
                async with asyncio.TaskGroup() as group:
                    for child in children:
                        group.create_task(run(child))
        except BaseException:
            with contextlib.suppress(StoreError):  # then they are closed as after a crash
                await self._conclude(children, answers)
            raise
        ended = [answers[child.key] for child in children]
        reports = (f"Task {n} ({each.ending}):\n{each.text}" for n, each in enumerate(ended, 1))
        return Output(
            "\n\n".join(reports),
            failed=all(answer.failed for answer in ended),
            untrusted=any(child.untrusted for child in children),
        )

    def _child(self, parent: Turn, task: Task, shared: str) -> Turn:
        def emit(event: Event) -> None:
            if not isinstance(event, Drafted | Planned):
                parent.emit(event)

        now, key = self.household.clock.now(), f"{parent.key}{CHILD}{secrets.token_hex(4)}"
        text = "\n\n".join(filter(None, (task.goal, task.context, shared)))
        deepest = {NAME} if key.count(CHILD) >= MAX_DEPTH else set()
        # A copy, so that the child shares every right and budget that is not named here.
        return replace(
            parent,
            key=key,
            started_at=now,
            session=None,
            instructions=template("delegate"),
            without_tools=parent.without_tools | TALKING_TOOLS | deepest,
            emit=emit,
            steer=nobody_steers,
            messages=[UserMessage(text, now, untrusted=parent.untrusted)],
            journaled=0,
            running_call=None,
            untrusted_history=parent.untrusted,
            conclusion=None,
        )

    async def _begin(self, child: Turn) -> None:
        async with self.agent.journal.saving(child) as tx:
            await tx.execute(
                """INSERT INTO delegations (run, profile, person, address, kind, started_at)
                   VALUES ($1, $2, $3, $4, $5, $6)""",
                *(child.key, child.profile.name, child.identity.person),
                *(str(child.identity.address), child.kind, child.started_at),
            )

    async def _conclude(self, children: list[Turn], answers: Mapping[str, Answer]) -> None:
        """End those that have begun and have not ended yet."""
        async with self.household.db.transaction() as tx:
            for child in children:
                if await tx.one("DELETE FROM delegations WHERE run = $1 RETURNING run", child.key):
                    # What they spent is on the parent's record, and must not count twice.
                    unpaid = replace(child, spending=Spending())
                    await self.agent.conclude(tx, unpaid, answers.get(child.key, STOPPED))


def _action(_: DelegateTask, context: ToolContext) -> Action:
    # Each of a child's calls is guarded by itself. But a child may have had effects, so the call
    # must not run again after a crash, unless the profile allows none.
    return Action(Effect.READ if context.profile.settings.readonly else Effect.WRITE, "delegate")
