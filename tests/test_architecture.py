"""The rule that each table has one owner: a module, which alone has SQL for it."""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
PACKAGES = ("hermes", "gateway", "adapters", "cron", "agent", "profiles")

# A table has two owners only where its rows have two lives, or a lower layer needs some of it.
OWNERS: dict[str, list[str]] = {
    "checkpoints": ["agent/context/checkpoints.py"],
    "conversations": ["agent/history/store.py"],
    "findings": ["agent/learning/procedure/findings.py"],
    "goals": ["agent/work/store.py"],
    "job_files": ["cron/store.py"],
    "job_runs": ["cron/runs.py"],
    "jobs": ["cron/store.py"],
    "memory_undos": ["agent/memory/writes.py"],
    "messages": ["agent/history/store.py"],
    "procedure_approvals": ["agent/learning/procedure/store.py"],
    # The exception: a thumb down suspends a procedure in the transaction that records it.
    "procedures": ["agent/learning/procedure/store.py", "agent/records.py"],
    "prompt_changes": ["agent/context/checkpoints.py"],
    "reactions": ["agent/records.py"],
    "records": ["agent/learning/procedure/runs.py", "agent/records.py"],
    "savings": ["agent/learning/procedure/savings.py"],
    "search_index": ["agent/history/search_index.py"],
    "search_keys": ["agent/history/search_index.py"],
    "search_terms": ["agent/history/search_index.py"],
    "sessions": ["agent/history/store.py"],
    "task_needs": ["agent/work/store.py"],
    "tasks": ["agent/work/store.py"],
}

# Tables that a module reads and does not own, to join them with its own in one statement.
JOINS: dict[str, list[str]] = {
    "agent/context/checkpoints.py": ["journal", "messages"],
    "agent/history/search.py": ["messages", "records"],
    "agent/history/search_index.py": ["messages"],
    "agent/history/store.py": ["prompt_changes", "records"],
    "agent/learning/middleware.py": ["findings", "procedures", "reactions", "records"],
    "agent/learning/procedure/runs.py": ["messages", "procedures", "procedure_approvals"],
    "agent/records.py": ["outbox"],
    "agent/work/store.py": ["leases", "parked"],
    "cron/runs.py": ["jobs", "parked"],
}

# Modules that treat tables alike, and so put a table's name into a statement as they run.
GENERIC: list[str] = ["profiles/store/expiry.py"]

ANY_TABLE = "{}"
TABLE_IN_SQL = re.compile(
    r"\b(?:(?P<write>INSERT(?: OR \w+)? INTO|UPDATE|DELETE FROM)|FROM|JOIN)\s+"
    r'"?(?P<table>\w+|\{\})'
)


class Use(NamedTuple):
    """A place where SQL names a table."""

    module: str
    line: int
    table: str
    writes: bool


@functools.cache
def tables() -> set[str]:
    """Those that the migrations leave, on SQLite or on PostgreSQL."""
    scripts = (ROOT / "profiles/store/migrations").rglob("*.sql")
    sql = "\n".join(script.read_text() for script in scripts)
    created = re.findall(r"CREATE (?:VIRTUAL )?TABLE (\w+)", sql)
    return set(created) - set(re.findall(r"DROP TABLE (\w+)", sql))


def strings(node: ast.AST) -> Iterator[tuple[int, str]]:
    """Each string with its line. What an f-string fills in is written `{}`."""
    match node:
        case ast.Constant(value=str(text)):
            yield node.lineno, text
        case ast.JoinedStr(values=parts):
            yield (
                node.lineno,
                "".join(
                    part.value if isinstance(part, ast.Constant) else ANY_TABLE for part in parts
                ),
            )
            for part in parts:
                if isinstance(part, ast.FormattedValue):
                    yield from strings(part)
        case _:
            for child in ast.iter_child_nodes(node):
                yield from strings(child)


def uses_in(module: str, source: str) -> Iterator[Use]:
    for line, text in strings(ast.parse(source)):
        for found in TABLE_IN_SQL.finditer(text):
            if found["table"] == ANY_TABLE or found["table"] in tables():
                yield Use(module, line, found["table"], writes=bool(found["write"]))


@functools.cache
def uses() -> list[Use]:
    return [
        use
        for package in PACKAGES
        for path in sorted((ROOT / package).rglob("*.py"))
        for use in uses_in(path.relative_to(ROOT).as_posix(), path.read_text())
    ]


def test_the_scan_tells_reads_from_writes():
    source = """
db.execute("DELETE FROM outbox WHERE key IN" f" (SELECT key FROM inbox JOIN {table} USING (id))")
db.execute("INSERT INTO marks VALUES ($1) ON CONFLICT DO UPDATE SET mark = $1")
print("Nothing from inbox")
"""
    assert [(use.table, use.writes) for use in uses_in("example.py", source)] == [
        ("outbox", True),
        ("inbox", False),
        (ANY_TABLE, False),
        ("marks", True),
    ]
