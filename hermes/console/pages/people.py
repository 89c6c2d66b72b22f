"""The people page: accounts with access, and pairing requests."""

from collections.abc import Awaitable, Callable

from adapters.control_socket import Json
from gateway.inbound.access import PeopleService
from hermes.console.pages.types import PageAction, Query
from hermes.runtime.app import App
from profiles.people import overview
from profiles.store.database import Transaction


async def read(app: App, _: Query) -> Json:
    return {"people": await overview.listing(app.ctx)}


def _action(decision: Callable[[PeopleService, Transaction, str], Awaitable[str]]) -> PageAction:
    async def act(app: App, query: Query) -> str:
        async with app.ctx.db.transaction() as tx:
            return await decision(PeopleService(app.ctx), tx, query.get("who", ""))

    return act


ACTIONS = {
    "approve": _action(PeopleService.approve),
    "refuse": _action(PeopleService.refuse),
    "revoke": _action(PeopleService.revoke),
    "restore": _action(PeopleService.restore),
    "promote": _action(PeopleService.promote),
    "demote": _action(PeopleService.demote),
}
