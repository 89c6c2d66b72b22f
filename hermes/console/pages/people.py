"""Who is let in, and who asks to be."""

from collections.abc import Awaitable, Callable

from adapters.control_socket import Json
from gateway.inbound.access import Roster
from hermes.console.pages.types import Act, Query
from hermes.runtime.app import Core
from profiles.people import admissions
from profiles.store.database import Transaction


async def read(core: Core, _: Query) -> Json:
    return {"people": await admissions.listing(core.household)}


def _deciding(decision: Callable[[Roster, Transaction, str], Awaitable[str]]) -> Act:
    async def act(core: Core, query: Query) -> str:
        async with core.household.db.transaction() as tx:
            return await decision(Roster(core.household), tx, query.get("who", ""))

    return act


ACTIONS = {
    "approve": _deciding(Roster.approve),
    "refuse": _deciding(Roster.refuse),
    "revoke": _deciding(Roster.revoke),
    "restore": _deciding(Roster.restore),
    "promote": _deciding(Roster.promote),
    "demote": _deciding(Roster.demote),
}
