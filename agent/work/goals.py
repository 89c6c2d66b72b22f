"""One profile's goals, as one person may set and steer them."""

from dataclasses import dataclass

from agent.work import store
from agent.work.board import RETRY_RESET, checked_text, require_changeable
from agent.work.store import MAX_ID, Goal
from agent.work.transitions import Transitions
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.people.identity import Identity, Role
from profiles.settings.work import Autonomy
from profiles.store.database import Queries, Transaction

WAITING = ("asking", "proposed", "paused", "failed")  # for a person's decision
_MOST_AUTONOMOUS_FIRST = ("high", "medium", "low")


@dataclass(frozen=True)
class Goals:
    """One profile's goals, as one person may change them.

    Each change is made in the caller's transaction, and is refused with HermesError. With no
    number, it applies to the person's only goal that is in a fitting state.
    """

    ctx: HomeContext
    who: Identity
    untrusted: bool = False

    async def get(self, db: Queries, number: int) -> Goal:
        goal = await store.goal_by_id(db, number) if 0 < number <= MAX_ID else None
        if goal is None or goal.profile != self.who.profile:
            raise HermesError(f"There is no goal {number} here. List them to see which are.")
        return goal

    async def set(
        self,
        tx: Transaction,
        text: str,
        *,
        repository: str = "",
        autonomy: Autonomy | None = None,
        budget: int | None = None,
    ) -> Goal:
        """A goal's own bounds can be tighter than the settings. Only an owner's can be wider."""
        ctx, who, settings = self.ctx, self.who, self.ctx.settings.work
        autonomy = autonomy or settings.autonomy_level
        budget = settings.goal_tokens if budget is None else budget
        more_autonomous = _MOST_AUTONOMOUS_FIRST.index(autonomy) < _MOST_AUTONOMOUS_FIRST.index(
            settings.autonomy_level
        )
        if (more_autonomous or budget > settings.goal_tokens) and who.role is not Role.OWNER:
            raise HermesError(
                f"A goal here has at most {settings.autonomy_level} autonomy and "
                f"{settings.goal_tokens:,} tokens. Ask for less."
            )
        if budget <= 0:
            raise HermesError("A goal needs a budget above zero, such as 500k.")
        number = await store.add_goal(
            tx,
            profile=who.profile,
            person=who.person,
            address=str(who.address),
            text=checked_text(ctx, text, "goal"),
            untrusted=self.untrusted,
            repository=repository,
            autonomy=autonomy,
            budget_tokens=min(budget, 2**62),
            budget_cost=settings.goal_cost,
            created_at=ctx.clock.now(),
        )
        goal, transitions = await self.get(tx, number), Transitions(ctx, tx)
        await transitions.plan(goal)
        await transitions.advance(goal.profile)
        return goal

    async def pause(self, tx: Transaction, number: int | None) -> Goal:
        goal = await self._changeable(tx, number, "running")
        await Transitions(self.ctx, tx).halt(goal, "paused", "It was paused on request.")
        return goal

    async def resume(self, tx: Transaction, number: int | None, stop: int | None = None) -> Goal:
        """Skip the goal's questions, accept its plan, retry its tasks, or renew its budget."""
        goal, transitions = await self._changeable(tx, number, *WAITING), Transitions(self.ctx, tx)
        if stop not in (None, goal.stops):
            raise HermesError(
                f"That button is out of date. `/goal {goal.id}` shows what the goal waits for now."
            )
        agreed = goal.agreed or goal.state == "proposed"
        budgets = max(goal.budgets + goal.is_spent, goal.tokens // goal.budget_tokens + 1)
        await store.update(tx, goal, state="running", note="", agreed=agreed, budgets=budgets)
        if goal.state == "asking":
            await transitions.plan(goal)
        for task in await store.tasks_of(tx, goal):
            if task.state == "dead":
                await transitions.change(task, **RETRY_RESET)
        await transitions.advance(goal.profile, goal.id)
        return goal

    async def answer(self, tx: Transaction, number: int | None, text: str) -> Goal:
        """Add to the goal's text, and have it planned again."""
        goal, transitions = await self._changeable(tx, number, *WAITING), Transitions(self.ctx, tx)
        asked = f"You asked:\n{goal.note}\n" if goal.state == "asking" else ""
        exchange = f"{asked}The person said:\n{checked_text(self.ctx, text, 'answer')}"
        untrusted = goal.untrusted or self.untrusted
        await transitions.plan(
            goal._replace(untrusted=untrusted),
            answers=f"{goal.answers}\n\n{exchange}".strip(),
            untrusted=untrusted,
            replans=0,
            agreed=False,
        )
        await transitions.advance(goal.profile)
        return goal

    async def cancel(self, tx: Transaction, number: int | None) -> Goal:
        goal = await self._changeable(tx, number, "running", *WAITING)
        transitions = Transitions(self.ctx, tx)
        await transitions.halt(goal, "cancelled", "")
        await transitions.drop_unfinished(goal)
        await transitions.advance(goal.profile)
        return goal

    async def _changeable(self, tx: Transaction, number: int | None, *states: str) -> Goal:
        if number is None:
            theirs = "profile = $1 AND person = $2"
            goals = await store.goals_where(tx, theirs, self.who.profile, self.who.person)
            numbers = [goal.id for goal in goals if goal.state in states]
            if not numbers:
                raise HermesError(f"No goal of yours is {' or '.join(states)}.")
            if len(numbers) > 1:
                raise HermesError(f"Say which goal: {' or '.join(map(str, numbers))}.")
            number = numbers[0]
        goal = await self.get(tx, number)
        require_changeable(self.who, goal, states)
        return goal
