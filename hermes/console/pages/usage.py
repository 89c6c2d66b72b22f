"""Who spent what."""

from adapters.control_socket import Json
from agent.usage import KEPT_DAYS, UsageLedger
from hermes.console.pages.types import Query, number
from hermes.runtime.app import Core
from profiles.people import admissions


async def read(core: Core, query: Query) -> Json:
    household, days = core.household, number(query, "days", KEPT_DAYS)
    ledger = UsageLedger(household.db, household.clock)
    names = {
        row["person"]: row["name"] for row in await admissions.everyone(household) if row["name"]
    }
    people = [row | {"name": names.get(row["person"], "")} for row in await ledger.report(days)]
    return {"people": people, "days": await ledger.by_day(days)}
