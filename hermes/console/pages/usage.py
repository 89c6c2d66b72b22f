"""Who spent what."""

from agent.usage import KEPT_DAYS, UsageLedger
from hermes.console.pages.shapes import Query, number
from hermes.core import Core
from profiles import admissions
from profiles.wire import Json


async def read(core: Core, query: Query) -> Json:
    household, days = core.household, number(query, "days", KEPT_DAYS)
    ledger = UsageLedger(household.db, household.clock)
    names = {
        row["person"]: row["name"] for row in await admissions.everyone(household) if row["name"]
    }
    people = [row | {"name": names.get(row["person"], "")} for row in await ledger.report(days)]
    return {"people": people, "days": await ledger.by_day(days)}
