"""An open home: its settings, its database and the people in it."""

import contextlib
from collections.abc import AsyncIterator

from profiles.base.clock import Clock
from profiles.home import Home
from profiles.people.audiences import Audiences
from profiles.people.directory import People
from profiles.registry import Profiles
from profiles.secrets.redaction import Redactor
from profiles.settings.schema import Settings
from profiles.store.database import Database
from profiles.store.outbox import Outbox
from profiles.store.retry import Troubles
from profiles.store.schema import open_database


class Household:
    def __init__(self, home: Home, settings: Settings, clock: Clock, db: Database) -> None:
        self.home, self.settings, self.clock, self.db = home, settings, clock, db
        self.redact = Redactor.for_settings(settings)
        self.outbox = Outbox(clock, self.redact)
        self.outlast = Troubles(clock).outlast
        self.people = People(db, settings)
        self.audiences = Audiences(db, clock, self.people, self.outbox)
        self.profiles = Profiles(home, settings.boundaries)

    async def alert(self, subject: str, text: str) -> None:
        """Tell the owner, as soon as the database takes it."""

        async def tell() -> None:
            async with self.db.transaction() as tx:
                await self.outbox.tell_owner(tx, subject, text)

        await self.outlast(tell)


@contextlib.asynccontextmanager
async def open_household(home: Home, settings: Settings, clock: Clock) -> AsyncIterator[Household]:
    async with open_database(home, settings.cluster.database_url) as db:
        household = Household(home, settings, clock, db)
        await household.people.load_moved_chats()
        yield household
