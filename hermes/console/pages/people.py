"""Who is let in, and who asks to be."""

from collections.abc import Awaitable, Callable

from adapters.control_socket import Json
from gateway.inbound.access import PeopleService
from hermes.console.pages.types import Act, Query
from hermes.runtime.app import App
from profiles.people import roster
from profiles.store.database import Transaction


async def read(app: App, _: Query) -> Json:
    return {"people": await roster.listing(app.ctx)}


def _deciding(decision: Callable[[PeopleService, Transaction, str], Awaitable[str]]) -> Act:
    async def act(app: App, query: Query) -> str:
        async with app.ctx.db.transaction() as tx:
            return await decision(PeopleService(app.ctx), tx, query.get("who", ""))

    return act


ACTIONS = {
    "approve": _deciding(PeopleService.approve),
    "refuse": _deciding(PeopleService.refuse),
    "revoke": _deciding(PeopleService.revoke),
    "restore": _deciding(PeopleService.restore),
    "promote": _deciding(PeopleService.promote),
    "demote": _deciding(PeopleService.demote),
}
