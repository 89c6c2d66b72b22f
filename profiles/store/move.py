"""Carrying a home's database from SQLite to PostgreSQL."""

from pydantic import SecretStr

from profiles.errors import HermesError
from profiles.home import Home
from profiles.store import catalogue, postgres_home, schema
from profiles.store.copying import copy_tables
from profiles.store.database import Queries, Transaction, read_only


async def move(home: Home, url: SecretStr) -> dict[str, int]:
    """Copy everything or nothing, and count each table's rows. The SQLite file is only read."""
    mark = home.postgres_mark
    if mark.exists():
        raise HermesError(
            f"This home is on PostgreSQL already. If a move was cut off, or to go back to "
            f"{home.database.name} and lose all that came since, delete {mark}."
        )
    if not home.database.exists():
        raise HermesError(
            f"There is no {home.database} to move. A new home starts on PostgreSQL by itself."
        )
    with home.lock():
        async with schema.connect_postgres(url) as target:
            try:
                async with target.transaction() as tx, read_only(home.database) as source:
                    await _require_empty(tx)
                    await postgres_home.tie(tx, home)  # first, or a command could write behind us
                    return await _copy(source, tx)
            except BaseException:
                mark.unlink(missing_ok=True)
                raise


async def _require_empty(tx: Transaction) -> None:
    if present := await catalogue.tables(tx):
        raise HermesError(
            f"The database at HERMES_DATABASE_URL is not empty: it has the table {min(present)}. "
            "Name an empty one; nothing was changed."
        )


async def _copy(source: Queries, tx: Transaction) -> dict[str, int]:
    counts = await copy_tables(source, tx)
    # Not from the highest id that is left: an id is never used twice, since runs are named by it.
    for row in await source.all("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
        await tx.execute(
            """SELECT setval(pg_get_serial_sequence($1::text, attname), $2) FROM pg_attribute
               WHERE attrelid = to_regclass($1::text) AND attidentity <> ''""",
            *(row["name"], row["seq"]),
        )
    return counts
