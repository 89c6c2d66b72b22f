"""One profile's goals, as one person may set and steer them."""

from dataclasses import dataclass

from agent.work import store
from agent.work.board import AFRESH, checked, require_changeable
from agent.work.store import MAX_ID, Goal
from agent.work.transitions import Transitions
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.people.identity import Identity, Role
from profiles.settings.work import Autonomy
from profiles.store.database import Queries, Transaction

WAITING = ("asking", "proposed", "paused", "failed")  # for a person's word
_CAUTION = ("high", "medium", "low")


@dataclass(frozen=True)
class Goals:
    """Each change is made in the caller's transaction, and is refused with HermesError.

    With no number, a change is to the person's one goal that it can apply to.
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
        bolder = _CAUTION.index(autonomy) < _CAUTION.index(settings.autonomy_level)
        if (bolder or budget > settings.goal_tokens) and who.role is not Role.OWNER:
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
            text=checked(ctx, text, "goal"),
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
        goal = await self._own(tx, number, "running")
        await Transitions(self.ctx, tx).halt(goal, "paused", "It was paused on request.")
        return goal

    async def resume(self, tx: Transaction, number: int | None, stop: int | None = None) -> Goal:
        """Go on as things stand: unanswered, with the plan, with new tries or a new budget."""
        goal, transitions = await self._own(tx, number, *WAITING), Transitions(self.ctx, tx)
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
                await transitions.change(task, **AFRESH)
        await transitions.advance(goal.profile, goal.id)
        return goal

    async def answer(self, tx: Transaction, number: int | None, text: str) -> Goal:
        """Add to what the goal says, and have it planned anew."""
        goal, transitions = await self._own(tx, number, *WAITING), Transitions(self.ctx, tx)
        asked = f"You asked:\n{goal.note}\n" if goal.state == "asking" else ""
        said = f"{asked}The person said:\n{checked(self.ctx, text, 'answer')}"
        untrusted = goal.untrusted or self.untrusted
        await transitions.plan(
            goal._replace(untrusted=untrusted),
            answers=f"{goal.answers}\n\n{said}".strip(),
            untrusted=untrusted,
            replans=0,
            agreed=False,
        )
        await transitions.advance(goal.profile)
        return goal

    async def cancel(self, tx: Transaction, number: int | None) -> Goal:
        goal, transitions = (
            await self._own(tx, number, "running", *WAITING),
            Transitions(self.ctx, tx),
        )
        await transitions.halt(goal, "cancelled", "")
        await transitions.drop_unfinished(goal)
        await transitions.advance(goal.profile)
        return goal

    async def _own(self, tx: Transaction, number: int | None, *states: str) -> Goal:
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
