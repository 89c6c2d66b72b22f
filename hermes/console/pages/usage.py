"""The usage page: tokens and cost, by person and by day."""

from adapters.control_socket import Json
from agent.usage import KEPT_DAYS, UsageStore
from hermes.console.pages.types import Query, read_number
from hermes.runtime.app import App
from profiles.people import overview


async def read(app: App, query: Query) -> Json:
    ctx, days = app.ctx, read_number(query, "days", KEPT_DAYS)
    usage_store = UsageStore(ctx.db, ctx.clock)
    names = {row["person"]: row["name"] for row in await overview.everyone(ctx) if row["name"]}
    people = [
        row | {"name": names.get(row["person"], "")} for row in await usage_store.report(days)
    ]
    return {"people": people, "days": await usage_store.by_day(days)}
