"""The database, and what waits in it. It is only read: an older gateway may be using it."""

import contextlib
from collections.abc import AsyncIterator

from gateway import inbox, ledger
from profiles.clock import Clock
from profiles.findings import Finding
from profiles.home import Home
from profiles.people import People
from profiles.profile import OWNERS_PROFILE
from profiles.settings.schema import Settings
from profiles.store.database import Queries
from profiles.store.schema import as_it_is, is_current

LATE_MINUTES = 15


async def check_database(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    async with as_it_is(home, settings.cluster.database_url) as db:
        if db is None:
            yield Finding("ok", "It is new, and the first start fills it.")
            return
        if db.dialect == "postgres":
            yield Finding("ok", "PostgreSQL answers, and holds this home's data.")
        elif (verdict := await db.value("PRAGMA quick_check(1)")) == "ok":
            yield Finding("ok", f"{home.database} is whole.")
        else:
            remedy = "Stop the gateway, and restore it from a backup."
            yield Finding("fault", f"{home.database} is damaged. {remedy}\n{verdict}")
            return
        if not await is_current(db):
            text = "Its schema is an earlier version's. Restart the gateway, which upgrades it."
            yield Finding("warning", text)


async def check_owner(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    async with if_current(home, settings) as db:
        claimed = await People(db, settings).accounts(OWNERS_PROFILE) if db else []
    if accounts := dict.fromkeys([*settings.owners, *map(str, claimed)]):
        yield Finding("ok", ", ".join(accounts))
    elif settings.platforms_on:
        yield Finding("warning", "The bot has no owner. Run `hermes setup`, or set HERMES_OWNERS.")


async def check_backlog(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    async with if_current(home, settings) as db:
        if db is None:
            return
        received, owed = await inbox.backlog(db), await ledger.backlog(db)
        unanswered, undelivered = await _late(db, Clock().now() - LATE_MINUTES * 60)
    late = f"for over {LATE_MINUTES} minutes"
    troubles = {
        f"Unanswered {late}: {unanswered}. Unless the turns are that long, start the gateway "
        "and any workers, or read the log.": unanswered,
        f"Undelivered {late}: {undelivered}. `hermes outbox list` says why.": undelivered,
        f"Set aside, since the gateway kept dying on them: {received['set aside']}. "
        "Read the log, and check the machine's memory.": received["set aside"],
        f"Refused by their platform: {owed['dead']}. See `hermes outbox list`, and retry or "
        "drop them.": owed["dead"],
    }
    for text in filter(troubles.get, troubles):
        yield Finding("warning", text)
    if not any(troubles.values()):
        yield Finding("ok", f"{received['open']} to answer, and {owed['pending']} to deliver.")


async def _late(db: Queries, before: float) -> tuple[int, int]:
    unanswered = "SELECT COUNT(*) FROM inbox WHERE state = 'open' AND received_at < $1"
    # What is for the terminal, or for whoever comes to own the bot, waits without a fault.
    undelivered = """SELECT COUNT(*) FROM outbox WHERE state IN ('pending', 'sending')
                     AND platform NOT IN ('terminal', 'person') AND queued_at < $1"""
    return await db.value(unanswered, before), await db.value(undelivered, before)


@contextlib.asynccontextmanager
async def if_current(home: Home, settings: Settings) -> AsyncIterator[Queries | None]:
    async with as_it_is(home, settings.cluster.database_url) as db:
        yield db if db and await is_current(db) else None
