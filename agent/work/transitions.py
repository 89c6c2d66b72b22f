"""State changes on the board, with the releases and checkpoints that follow from them."""

import json
from collections.abc import Sequence

from agent.history.posts import post
from agent.parking import parked
from agent.records import report_mark
from agent.safety.approvals import as_code
from agent.work import store
from agent.work.lanes import PLANNING
from agent.work.prompts import EARLIER_CALLS, shortened
from agent.work.store import IN_A_RUNNING_GOAL, NEEDS_NOTHING, Goal, GoalState, Task
from profiles.content import Button
from profiles.context import HomeContext
from profiles.people.identity import Address
from profiles.store.database import Transaction
from profiles.store.outbox import OutboxMessage, privately

MAX_QUOTED = 4000


class Transitions:
    """The state changes of tasks and goals, made in one transaction."""

    def __init__(self, ctx: HomeContext, tx: Transaction) -> None:
        self._ctx, self._tx, self._settings = ctx, tx, ctx.settings.work

    async def insert(self, *, needs: Sequence[int] = (), **fields: object) -> int:
        now = self._ctx.clock.now()
        blank = {"checks": [], "repository": "", "branch": "", "stage": "build", "feedback": ""}
        fields = blank | fields | {"created_at": now, "updated_at": now}
        fields["checks"] = json.dumps(fields["checks"])
        task = await store.add_task(self._tx, **fields)
        for need in set(needs):
            await store.add_need(self._tx, str(fields["profile"]), task, need)
        return task

    async def insert_for(self, goal: Goal, *, needs: Sequence[int] = (), **fields: object) -> int:
        inherited = ("profile", "person", "address", "untrusted")
        own = {name: getattr(goal, name) for name in inherited}
        return await self.insert(needs=needs, **own | {"goal": goal.id} | fields)

    async def change(self, task: Task, **changes: object) -> None:
        await store.update(self._tx, task, **changes, updated_at=self._ctx.clock.now())

    async def interrupt(self, task: Task, **changes: object) -> None:
        await self.change(task, **changes)
        await self._stop_step(task)

    async def _stop_step(self, task: Task) -> None:
        self._tx.signal(task.name)
        await parked.stop(self._tx, task.run)

    async def advance(self, profile: str, goal: int | None = None) -> None:
        """See whether the goal has come to an end, and release every task that can now start."""
        if (found := await store.goal_by_id(self._tx, goal)) and found.state == "running":
            await self._check_progress(found)
        free = f"profile = $1 AND state = 'todo' AND {IN_A_RUNNING_GOAL} AND {NEEDS_NOTHING}"
        for task in await store.tasks_where(self._tx, free, profile):
            own = await store.goal_by_id(self._tx, task.goal)
            if own and own.autonomy == "low" and not task.permitted and task.stage != "plan":
                await self.change(task, state="blocked", note="It waits for your go-ahead.")
                start = Button("Start", f"/board release {task.id}")
                await self.notify(
                    task, f"Goal {own.id}: may I start this?\n\n{listed(task)}", start
                )
            else:
                await self.change(task, state="ready")

    async def ended(self, task: Task) -> None:
        """The checkpoint, if any, for a task that has just become done or dead."""
        checkpoints = self._settings.human_checkpoints
        if task.state == "done" and task.goal is None and "on_completion" in checkpoints:
            text = f"Task {task.id} is done: {task.title}\n\n{task.result}"
            mark = await report_mark(self._tx, task.built)
            await self.notify(task, text + _where(task) + mark, run=task.built)
        if task.state == "dead" and "on_error" in checkpoints:
            whose = f" of goal {task.goal}" if task.goal else ""
            retry = [] if task.goal else [Button("Retry", f"/board retry {task.id}")]
            text = f"Task {task.id}{whose} has failed: {task.title}\n\n{task.note}"
            await self.notify(task, text, *retry)

    async def plan(self, goal: Goal, **changes: object) -> None:
        """Have the goal planned, in place of all that is unfinished."""
        replaced = "\n\n".join(map(_describe_unfinished, await self.drop_unfinished(goal)))
        await store.update(self._tx, goal, state="running", note="", **changes)
        text = f"Plan: {goal.title}"
        await self.insert_for(goal, text=text, lane=PLANNING, stage="plan", feedback=replaced)

    async def drop_unfinished(self, goal: Goal) -> list[Task]:
        tasks = [task for task in await store.tasks_of(self._tx, goal) if task.state != "done"]
        for task in tasks:
            await self.interrupt(task, state="dropped")
            # A task of no goal may wait for this one, and must not start without it.
            for other in await store.waiting_for(self._tx, task):
                if other.goal is None and other.state == "todo":
                    note = f"It needed task {task.id}, which was dropped."
                    await self.change(other, state="blocked", note=note)
        return tasks

    async def halt(self, goal: Goal, state: GoalState, note: str) -> None:
        await store.update(self._tx, goal, state=state, note=note, stops=goal.stops + 1)
        for task in await store.tasks_of(self._tx, goal):
            await self._stop_step(task)

    async def ask(self, goal: Goal, state: GoalState, question: str, resume_label: str) -> None:
        """Stop the goal until the person who set it has answered."""
        goal = await store.goal_by_id(self._tx, goal.id) or goal  # it may have been paused since
        await self.halt(goal, state, question)
        text = f"Goal {goal.id}: {goal.title}\n\n{question}\n\n"
        text += f"To tell me more, and have it planned anew: `/goal answer {goal.id} TEXT`"
        resume, cancel = f"/goal resume {goal.id}.{goal.stops + 1}", f"/goal cancel {goal.id}"
        await self.notify(goal, text, Button(resume_label, resume), Button("Cancel", cancel))

    async def notify(self, about: Task | Goal, text: str, *buttons: Button, run: str = "") -> None:
        """`run` is the one whose result the text holds, and which a thumb or /wrong then rates."""
        message = OutboxMessage(text=text, buttons=buttons, profile=about.profile, run=run)
        address = await self._ctx.people.reply_address(about.person, Address.parse(about.address))
        if await self._ctx.audiences.is_former_profile(address, about.profile):
            address = privately(about.person)
        await post(
            self._ctx,
            self._tx,
            address,
            message,
            source="the board",
            untrusted=about.untrusted,
            is_notice=bool(buttons),  # it asks something, where the others report a result
        )

    async def _check_progress(self, goal: Goal) -> None:
        tasks, settings = await store.tasks_of(self._tx, goal), self._settings
        if any(task.state in ("ready", "running", "review", "blocked") for task in tasks):
            return
        if all(task.state == "done" for task in tasks):
            await store.update(self._tx, goal, state="done")
            if "on_completion" in settings.human_checkpoints:
                run = tasks[-1].built if tasks else ""
                await self.notify(goal, _report(goal, tasks), run=run)
            return
        dead = next((task for task in tasks if task.state == "dead"), None)
        startable = f"goal = $1 AND state = 'todo' AND {NEEDS_NOTHING}"
        if dead is None or await store.tasks_where(self._tx, startable, goal.id):
            return
        why = f"Task {dead.id} has failed, and no tries are left. {dead.note}"
        retries = settings.auto_retry_on_failure and goal.replans < settings.max_replans
        if retries and dead.stage != "plan":
            await self.plan(goal, replans=goal.replans + 1)
        elif settings.escalate_after_retries:
            await self.ask(goal, "paused", why, "Try again")
        else:
            await self.halt(goal, "failed", why)
            if "on_error" in settings.human_checkpoints:
                await self.notify(goal, f"Goal {goal.id} has failed: {goal.title}\n\n{why}")


def listed(task: Task) -> str:
    """A task as a person needs it to say yes or no."""
    checks = "\n\nChecks:\n\n" + as_code("\n".join(task.checks)) if task.checks else ""
    return f"Task {task.id} ({task.lane}): {task.text}{checks}"


def _describe_unfinished(task: Task) -> str:
    """An unfinished task, as the next planner is told of it."""
    if task.stage == "plan":
        return task.feedback
    how = f"It failed: {task.note[:MAX_QUOTED]}" if task.state == "dead" else "It was not finished."
    if task.trail and not task.repository:
        how += f"\n{EARLIER_CALLS}:\n{shortened(task.trail, MAX_QUOTED)}"
    return f"{task.text[:MAX_QUOTED]}\nChecks: {json.dumps(task.checks)}\n{how}"


def _report(goal: Goal, tasks: Sequence[Task]) -> str:
    built = [task for task in tasks if task.stage != "plan"]
    titles = "\n".join(f"- {task.title}" for task in built)
    last = [task.result for task in built[-1:]]
    return "\n\n".join([f"Goal {goal.id} is done: {goal.title}", titles, *last]) + _where(goal)


def _where(work: Task | Goal) -> str:
    if not work.repository:
        return ""
    return f"\n\nThe work is on the branch `{work.branch}` of `{work.repository}`."
