"""Limits on spending."""

import math
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt

from profiles.settings.fields import Section

UNLIMITED = 10**18  # more tokens than anyone can spend


def read_tokens(value: Any) -> Any:
    """Also takes 2,000,000, 500k, 2M and `unlimited`."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text == "unlimited":
        return UNLIMITED
    if short := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([km])", text):
        return round(float(short[1]) * {"k": 1e3, "m": 1e6}[short[2]])
    if re.fullmatch(r"\d+|\d{1,3}([,_]\d{3})+", text):
        return int(text.replace(",", ""))
    raise ValueError("write a number of tokens, such as 500000 or 2M, or `unlimited`")


def _check_people(people: dict[str, "PersonBudget"]) -> dict[str, "PersonBudget"]:
    for name in people:
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]*", name):
            raise ValueError("name each person as `hermes usage` does, such as telegram-1002")
    return people


Tokens = Annotated[NonNegativeInt, BeforeValidator(read_tokens)]
Money = Annotated[float, Field(ge=0, lt=math.inf)]


class PersonBudget(Section):
    daily_tokens: Tokens | None = None
    """This person's tokens in a day. The default is their role's."""
    daily_cost: Money | None = None
    """This person's money in a day. The default is their role's."""


class Budgets(Section):
    """The limits on tokens and money, for a turn, a job, a person and the home."""

    turn_tokens: Tokens = 5_000_000
    """Tokens for one turn, its children included. Each such key also takes `unlimited`."""
    turn_cost: Money | None = None
    """Money for one turn, in the currency of the models' prices."""
    job_tokens: Tokens = 1_000_000
    """Tokens for one run of a job that has no cap of its own."""
    job_cost: Money | None = None
    """Money for one such run."""
    member_daily_tokens: Tokens = 2_000_000
    """Tokens for each member in a day, which ends at midnight UTC."""
    member_daily_cost: Money | None = None
    """Money for each member in a day."""
    owner_daily_tokens: Tokens = 20_000_000
    """Tokens for each owner in a day."""
    owner_daily_cost: Money | None = None
    """Money for each owner in a day."""
    home_daily_tokens: Tokens = 50_000_000
    """Tokens for everyone together in a day."""
    home_daily_cost: Money | None = None
    """Money for everyone together in a day."""
    people: Annotated[dict[str, PersonBudget], AfterValidator(_check_people)] = {}
    """Daily budgets of single people, by the name that `hermes usage` shows."""

    @property
    def in_money(self) -> bool:
        costs = [value for key, value in self if key.endswith("_cost")]
        costs += [person.daily_cost for person in self.people.values()]
        return any(cost is not None for cost in costs)
