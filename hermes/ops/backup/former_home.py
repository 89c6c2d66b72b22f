"""The records, since the backup, of the home that a restore replaces."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.inbound import cursors, inbox
from gateway.outbound import outbox
from profiles.base.errors import HermesError
from profiles.context import HomeContext
from profiles.home import Home
from profiles.lifecycle import removals
from profiles.lifecycle.removals import Removal
from profiles.people import admissions, chats
from profiles.settings.load import load_settings
from profiles.settings.schema import Settings
from profiles.store import journal, schema

Rows = list[dict[str, Any]]

_QUERIES = (
    inbox.PROGRESS_QUERIES
    | cursors.PROGRESS_QUERIES
    | journal.PROGRESS_QUERIES
    | outbox.PROGRESS_QUERIES
    | admissions.PROGRESS_QUERIES
    | chats.PROGRESS_QUERIES
)


@dataclass
class FormerHome:
    """The replaced home's records. They are empty if it has none, or is another bot's."""

    settings: Settings | None = None
    removals: list[Removal] = field(default_factory=list)
    tables: defaultdict[str, Rows] = field(default_factory=lambda: defaultdict(list))
    # Its database has the backup's last message, and so knows all that has come since.
    continues_backup: bool = False

    @classmethod
    async def read(cls, home: Home, restored: HomeContext) -> "FormerHome":
        former = cls(removals=removals.read(home))
        if home.config.exists() or home.env_file.exists() or home.postgres_id_file.exists():
            with contextlib.suppress(HermesError):
                former.settings = load_settings(home)
        queries = dict(_QUERIES)
        for data in restored.data:
            queries |= data.progress_queries
        with contextlib.suppress(HermesError):  # damage may be the reason for the restore
            former.tables.update(await _tables(home, former.settings, queries))
        last = await inbox.last_row(restored.db)
        if last is None or not former.tables:
            return former
        seen = {(row["platform"], row["key"]) for row in former.tables["inbox"]}
        expired = {row["address"]: row["sent_at"] for row in former.tables["horizons"]}
        former.continues_backup = (last["platform"], last["key"]) in seen or (
            last["sent_at"] <= expired.get(last["address"], -1)
        )
        if former.continues_backup:
            return former
        # Such as a home that was set up to try a new machine. Its answers still count.
        answered = [row for row in former.tables["inbox"] if row["state"] != "open"]
        return cls(tables=defaultdict(list, inbox=answered))

    def has_begun(self, run: str) -> bool:
        return any(row["run"].partition("/")[0] == run for row in self.tables["journal"])


async def _tables(
    home: Home, settings: Settings | None, queries: Mapping[str, str]
) -> dict[str, Rows]:
    url = settings.cluster.database_url if settings and home.postgres_id_file.exists() else None
    async with schema.open_unmigrated(home, url) as db:
        if db is None:
            return {}
        present = await schema.tables(db)  # an earlier version's has fewer
        return {
            table: [{key: row[key] for key in row.keys()} for row in await db.all(query)]  # noqa: SIM118
            for table, query in queries.items()
            if table in present
        }
