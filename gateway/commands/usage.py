"""/usage."""

from agent.budgets import BudgetEnforcer, money
from agent.turn import Spending, SpendLimit
from gateway.commands.registry import Command, CommandCall, ModelUse
from profiles.people.identity import Role
from profiles.settings.budgets import UNLIMITED

MONTH_DAYS = 30


def usage_command(budgets: BudgetEnforcer) -> Command:
    async def usage(call: CommandCall) -> str:
        who, usage_store = call.turn.identity, budgets.usage_store
        own, home = await usage_store.today(who.person)
        month = await usage_store.report(MONTH_DAYS)
        lines = [f"Today: {_spent_of_limit(own, await budgets.daily_of(who.person))}"]
        lines += [
            f"Last {MONTH_DAYS} days: {_amount(row['tokens'], row['cost'])}"
            for row in month
            if row["person"] == who.person
        ]
        lines.append(f"The day's budget resets {budgets.next_reset(call.turn.profile.zone)}.")
        if who.role is Role.OWNER and who.private:
            lines.append(f"\nEveryone today: {_spent_of_limit(home, budgets.home)}")
            lines += [
                f"- `{row['person']}`: {_amount(row['tokens'], row['cost'])}"
                for row in await usage_store.report(1)
            ]
        return "\n".join(lines)

    return Command(
        "usage",
        "Show what you have spent, and your budget",
        usage,
        model_use={"*": ModelUse.READ_PERSONAL},
    )


def _amount(tokens: int, cost: float) -> str:
    return f"{tokens:,} tokens" + (f", costing {money(cost)}" if cost else "")


def _spent_of_limit(spent: Spending, limit: SpendLimit) -> str:
    text = f"{spent.tokens:,}"
    text += " tokens" if limit.tokens == UNLIMITED else f" of {limit.tokens:,} tokens"
    if limit.cost is not None:
        return f"{text}, costing {money(spent.cost)} of {money(limit.cost)}"
    return f"{text}, costing {money(spent.cost)}" if spent.cost else text
