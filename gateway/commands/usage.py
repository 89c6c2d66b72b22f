"""/usage."""

from agent.budgets import Treasurer, money
from agent.turn import Allowance, Spending
from gateway.commands.registry import Command, CommandCall
from profiles.people.identity import Role
from profiles.settings.budgets import UNLIMITED

MONTH_DAYS = 30


def usage_command(treasurer: Treasurer) -> Command:
    async def usage(call: CommandCall) -> str:
        who, ledger = call.turn.identity, treasurer.ledger
        own, home = await ledger.today(who.person)
        month = await ledger.report(MONTH_DAYS)
        lines = [f"Today: {_against(own, await treasurer.daily_of(who.person))}"]
        lines += [
            f"Last {MONTH_DAYS} days: {_amount(row['tokens'], row['cost'])}"
            for row in month
            if row["person"] == who.person
        ]
        lines.append(f"The day's budget resets {treasurer.renewal(call.turn.profile.zone)}.")
        if who.role is Role.OWNER and who.private:
            lines.append(f"\nEveryone today: {_against(home, treasurer.home)}")
            lines += [
                f"- `{row['person']}`: {_amount(row['tokens'], row['cost'])}"
                for row in await ledger.report(1)
            ]
        return "\n".join(lines)

    return Command("usage", "Show what you have spent, and your budget", usage)


def _amount(tokens: int, cost: float) -> str:
    return f"{tokens:,} tokens" + (f", costing {money(cost)}" if cost else "")


def _against(spent: Spending, allowance: Allowance) -> str:
    text = f"{spent.tokens:,}"
    text += " tokens" if allowance.tokens == UNLIMITED else f" of {allowance.tokens:,} tokens"
    if allowance.cost is not None:
        return f"{text}, costing {money(spent.cost)} of {money(allowance.cost)}"
    return f"{text}, costing {money(spent.cost)}" if spent.cost else text
