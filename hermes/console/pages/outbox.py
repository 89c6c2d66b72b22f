"""What has not been delivered: where to and why not, but never what it says."""

from gateway import ledger
from hermes.console.pages.shapes import Act, Query, number
from hermes.core import Core
from profiles.errors import HermesError
from profiles.identity import Address
from profiles.wire import Json

SHOWN = 200


async def read(core: Core, query: Query) -> Json:
    db = core.household.db
    rows = await ledger.listing(db, delivered=query.get("show") == "all", limit=SHOWN)
    messages = [
        {name: row[name] for name in ("id", "state", "error", "queued_at")}
        | {"target": str(Address(row["platform"], row["chat"], row["thread"]))}
        | {"kind": "file" if row["file_name"] else row["purpose"]}
        for row in reversed(rows)
    ]
    return {"messages": messages, **await ledger.backlog(db)}


async def _retry(core: Core, query: Query) -> str:
    row = None if query.get("id") == "all" else number(query, "id")
    async with core.household.db.transaction() as tx:
        count = await ledger.retry(tx, row)
    return f"Queued {count} again."


async def _drop(core: Core, query: Query) -> str:
    async with core.household.db.transaction() as tx:
        if not await ledger.drop(tx, number(query, "id")):
            raise HermesError("That message is being sent, or has been.")
    return "Dropped."


ACTIONS: dict[str, Act] = {"retry": _retry, "drop": _drop}
