"""The console's page of the owner's procedures, and of what everyone's have saved."""

from collections.abc import Awaitable, Callable

from adapters.control_socket import Json
from agent.learning import service
from agent.learning.procedure import savings
from agent.learning.procedure.findings import findings_of
from agent.learning.procedure.store import ProcedureStore
from agent.usage import KEPT_DAYS, UsageStore
from hermes.console.markdown import blocks_of
from hermes.console.pages.types import PageAction, Query, read_number
from hermes.console.transcript import OWNER
from hermes.runtime.app import App
from profiles.base.errors import HermesError

_NOTHING = {"answers": 0, "calls_saved": 0, "tokens_saved": 0, "calls_spent": 0}


async def read(app: App, query: Query) -> Json:
    db = app.ctx.db
    days = UsageStore(db, app.ctx.clock).last_days(read_number(query, "days", KEPT_DAYS))
    saved = {row["day"]: row for row in await savings.by_day(db, since=days[0])}
    procedures, details = await service.list_procedures(db, OWNER.profile), None
    if query.get("code") in (row["code"] for row in procedures):
        version = await service.find_version(ProcedureStore(db, OWNER.profile), query["code"])
        details = blocks_of(service.describe(version))
    return {
        "days": [saved.get(day) or _NOTHING | {"day": day} for day in days],
        "procedures": procedures,
        "findings": await findings_of(db, OWNER.profile),
        "details": details,
    }


def _action(change: Callable[[service.ProcedureService, str], Awaitable[str]]) -> PageAction:
    async def act(app: App, query: Query) -> str:
        async with app.ctx.db.transaction(OWNER.profile) as tx:
            code = query.get("code", "")
            version = await service.find_version(ProcedureStore(tx, OWNER.profile), code)
            # A second approval or rollback could undo what has happened since the first.
            if query.get("seen", version.state) != version.state:
                raise HermesError(f"Nothing was changed: that version is {version.state} by now.")
            return await change(service.ProcedureService(tx, OWNER.profile), code)

    return act


ACTIONS = {
    "approve": _action(
        lambda procedure_service, code: procedure_service.approve(code, OWNER.person)
    ),
    "suspend": _action(service.ProcedureService.suspend),
    "rollback": _action(service.ProcedureService.rollback),
    "delete": _action(service.ProcedureService.delete),
}
