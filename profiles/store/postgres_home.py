"""The link of a home's folder to its PostgreSQL database, so neither is used with another's."""

import uuid

from profiles.base.errors import HermesError
from profiles.base.files import write_text
from profiles.home import Home
from profiles.store.database import Queries, Transaction


async def tie(tx: Transaction, home: Home) -> None:
    name = uuid.uuid4().hex
    await tx.execute("CREATE TABLE home (id text NOT NULL)")
    await tx.all("INSERT INTO home VALUES ($1)", name)
    write_text(home.postgres_id_file, f"{name}\n")


async def check(tx: Transaction, home: Home) -> None:
    """An empty database and a new home are tied. Any other two must be each other's."""
    if await are_new(tx, home):
        await tie(tx, home)


async def are_new(db: Queries, home: Home) -> bool:
    """Raises HermesError if the two are neither both new nor each other's."""
    id_file = home.postgres_id_file
    ours = id_file.read_text(encoding="utf-8-sig").strip() if id_file.exists() else None
    used = await db.value("SELECT to_regclass('home') IS NOT NULL")
    theirs = await db.value("SELECT id FROM home") if used else None
    if ours is None and theirs is None:
        return True
    if theirs is None:
        raise HermesError(
            "HERMES_DATABASE_URL names an empty database, and not this home's. Correct it, "
            f"or delete {id_file} if the home's data is gone for good."
        )
    if ours != theirs:
        raise HermesError(
            f"The database at HERMES_DATABASE_URL belongs to another folder than {home.root}. "
            "Set HERMES_HOME to the volume that all machines share. If that is gone for good, "
            f"write {theirs} in {id_file}."
        )
    return False
