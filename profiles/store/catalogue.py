"""What tables there are, for code that treats them all alike."""

from profiles.store.database import Queries

_COLUMNS = {
    "sqlite": """SELECT t.name, c.name, lower(c.type)
                 FROM sqlite_master t, pragma_table_info(t.name) c
                 WHERE t.type = 'table' ORDER BY t.rowid, c.cid""",
    "postgres": """SELECT t.relname, c.attname, format_type(c.atttypid, NULL)
                   FROM pg_class t JOIN pg_attribute c ON c.attrelid = t.oid
                   WHERE t.relnamespace = (SELECT oid FROM pg_namespace
                                           WHERE nspname = current_schema())
                     AND t.relkind = 'r' AND c.attnum > 0 AND NOT c.attisdropped
                   ORDER BY t.oid, c.attnum""",
}


async def tables(db: Queries) -> dict[str, dict[str, str]]:
    """Each table's columns with their types, in the order in which the tables were made."""
    found: dict[str, dict[str, str]] = {}
    for row in await db.all(_COLUMNS[db.dialect]):
        found.setdefault(row[0], {})[row[1]] = row[2]
    return found


def typed(value: object, kind: str) -> object:
    """What SQLite gave, as PostgreSQL takes it for a column of that type."""
    return bool(value) if kind == "boolean" and value is not None else value
