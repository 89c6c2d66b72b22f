"""The outbox page: the target and the error of each message, but never its text."""

from adapters.control_socket import Json
from gateway.outbound import outbox
from hermes.console.pages.types import PageAction, Query, read_number
from hermes.runtime.app import App
from profiles.base.errors import HermesError
from profiles.people.identity import Address

MESSAGES_SHOWN = 200


async def read(app: App, query: Query) -> Json:
    db = app.ctx.db
    rows = await outbox.listing(db, delivered=query.get("show") == "all", limit=MESSAGES_SHOWN)
    messages = [
        {name: row[name] for name in ("id", "state", "error", "queued_at")}
        | {"target": str(Address(row["platform"], row["chat"], row["thread"]))}
        | {"kind": "file" if row["file_name"] else row["purpose"]}
        for row in reversed(rows)
    ]
    return {"messages": messages, **await outbox.backlog(db)}


async def _retry(app: App, query: Query) -> str:
    row = None if query.get("id") == "all" else read_number(query, "id")
    async with app.ctx.db.transaction() as tx:
        count = await outbox.retry(tx, row)
    return f"Queued {count} again."


async def _drop(app: App, query: Query) -> str:
    async with app.ctx.db.transaction() as tx:
        if not await outbox.drop(tx, read_number(query, "id")):
            raise HermesError("That message is being sent, or has been.")
    return "Dropped."


ACTIONS: dict[str, PageAction] = {"retry": _retry, "drop": _drop}
