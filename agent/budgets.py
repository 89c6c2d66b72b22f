"""Whether a turn may make one more model call."""

import functools
from datetime import datetime, tzinfo
from typing import NoReturn

from agent.providers.endpoints import filled_in
from agent.turn import Allowance, BudgetReached, Spending, Turn
from agent.usage import UsageLedger
from profiles.base.errors import HermesError
from profiles.context import Household
from profiles.people.identity import Role
from profiles.profile import OWNERS_PROFILE
from profiles.settings.budgets import PersonBudget
from profiles.settings.schema import Settings
from profiles.store.outbox import DAY


class Treasurer:
    def __init__(self, household: Household) -> None:
        self._household, self._budgets = household, household.settings.budgets
        self.ledger = UsageLedger(household.db, household.clock)
        self.home = Allowance(self._budgets.home_daily_tokens, self._budgets.home_daily_cost)
        self._unpriced = _unpriced_models(household.settings)
        if self._budgets.in_money or household.settings.work.goal_cost is not None:
            self._require_prices()

    def for_run(self, turn: Turn) -> Allowance:
        budgets = self._budgets
        if turn.kind == "job":
            return turn.allowance or Allowance(budgets.job_tokens, budgets.job_cost)
        return turn.allowance or Allowance(budgets.turn_tokens, budgets.turn_cost)

    def daily(self, person: str, role: Role) -> Allowance:
        budgets = self._budgets
        tokens, cost = budgets.member_daily_tokens, budgets.member_daily_cost
        if role is Role.OWNER:
            tokens, cost = budgets.owner_daily_tokens, budgets.owner_daily_cost
        own = budgets.people.get(person) or PersonBudget()
        return Allowance(
            tokens if own.daily_tokens is None else own.daily_tokens,
            cost if own.daily_cost is None else own.daily_cost,
        )

    async def daily_of(self, person: str) -> Allowance:
        """By the person's own role, which a turn in a group does not carry."""
        found = await self._household.people.get(person)
        return self.daily(person, found.role if found else Role.MEMBER)

    def renewal(self, zone: tzinfo) -> str:
        """When the daily budgets start again."""
        now = self._household.clock.now()
        hours, minutes = divmod(int(DAY - now % DAY + 59) // 60, 60)
        midnight = datetime.fromtimestamp(self._midnight(), zone)
        return f"at {midnight:%H:%M %Z}, in {hours} h {minutes} min"

    async def admit(self, turn: Turn) -> None:
        """Raise BudgetReached if anything that the turn draws on is used up."""
        who, allowance = turn.identity, self.for_run(turn)
        if allowance.cost is not None:
            self._require_prices()
        if turn.purse:
            await turn.purse.admit()
        own, home = await self.ledger.today(who.person)
        daily = self.daily(who.person, who.role)
        if _reached(own, daily) and not who.private:
            daily = await self.daily_of(who.person)
        name = f"{who.name} ({who.person})"
        if limit := _reached(own, daily):
            await self._refuse(
                turn,
                f"day:{who.person}",
                f"You have used your daily budget of {limit}. "
                f"It resets {self.renewal(turn.profile.zone)}.",
                f"{name} has used their daily budget of {limit}. "
                f"To raise it, set budgets.people.{who.person}.",
                self._midnight(),
            )
        if limit := _reached(home, self.home):
            await self._refuse(
                turn,
                "home",
                "The daily budget that everyone on this bot shares is used up. "
                f"It resets {self.renewal(turn.profile.zone)}.",
                f"Everyone together has used the daily budget of {limit}. "
                "To raise it, set budgets.home_daily_tokens or budgets.home_daily_cost.",
                self._midnight(),
            )
        if limit := _reached(turn.spending, allowance):
            run, then = ("job", "its next run") if turn.kind == "job" else ("turn", "a new message")
            await self._refuse(
                turn,
                f"{run}:{who.person}",
                f"This {run} stopped at its budget of {limit}. That resets with {then}.",
                f"A {run} of {name} stopped at its budget of {limit}. "
                f"The default is budgets.{run}_tokens or budgets.{run}_cost.",
            )

    async def charge(self, turn: Turn, spent: Spending, *, patiently: bool = False) -> None:
        """`patiently` waits out a failing database, which would else cost the caller its reply."""
        turn.spending.add(spent)
        charges = [functools.partial(self.ledger.add, turn.identity.person, turn.kind, spent)]
        if turn.purse:
            charges.append(functools.partial(turn.purse.charge, spent))
        for charge in charges:
            await (self._household.outlast(charge) if patiently else charge())

    async def _refuse(
        self, turn: Turn, subject: str, reply: str, notice: str, resets_at: float | None = None
    ) -> NoReturn:
        who = turn.identity
        if who.person == OWNERS_PROFILE and who.private and turn.kind == "chat":
            raise BudgetReached(f"{reply} See `budgets` in the settings.", resets_at)
        async with self._household.db.transaction() as tx:
            await self._household.outbox.tell_owner(tx, f"budget:{subject}", notice)
        raise BudgetReached(reply, resets_at)

    def _midnight(self) -> float:
        return (self._household.clock.now() // DAY + 1) * DAY

    def _require_prices(self) -> None:
        if self._unpriced:
            raise HermesError(
                f"A budget in money needs the price of every model, and {self._unpriced[0]} has "
                "none. Set its input_price and output_price (0 if it is free), or budget in tokens."
            )


def money(amount: float) -> str:
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.4f}"


def _reached(spent: Spending, allowance: Allowance) -> str | None:
    """The limit that has been reached, in words."""
    if allowance.tokens is not None and spent.tokens >= allowance.tokens:
        return f"{allowance.tokens:,} tokens"
    if allowance.cost is not None and spent.cost >= allowance.cost:
        return f"{money(allowance.cost)} in money"
    return None


def _unpriced_models(settings: Settings) -> list[str]:
    auxiliary = (each for _, each in settings.auxiliary if each)
    given = (settings.model, *settings.fallback_providers, *settings.models, *auxiliary)
    models = [filled_in(each, settings.model) for each in given]
    priced = {
        each.name
        for each in models
        if each.provider == "local" or None not in (each.input_price, each.output_price)
    }
    return [each.name or "" for each in models if each.name not in priced]
