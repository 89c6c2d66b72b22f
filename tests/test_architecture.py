"""Two rules of the architecture: each table has one owning module, and imports have no cycle."""

import ast
import functools
import graphlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import grimp

ROOT = Path(__file__).parent.parent
HERE = "tests/test_architecture.py"
PACKAGES = ("hermes", "gateway", "adapters", "cron", "agent", "profiles")

# A table has two owners only where its rows have two lives, or a lower layer needs some of it.
OWNERS = {
    "accounts": ["profiles/people/chats.py"],
    "admissions": ["profiles/people/admissions.py"],
    "approvals": ["agent/safety/approvals.py"],
    "audiences": ["profiles/people/generations.py"],
    "audit": ["agent/safety/audit.py"],
    "carried_usage": ["profiles/people/carried_usage.py"],
    "chats": ["profiles/people/chats.py"],
    "checkpoints": ["agent/context/checkpoints.py"],
    "claims": ["gateway/cluster/claims.py"],
    "codes": ["profiles/people/codes.py"],
    "contacts": ["profiles/people/contacts.py"],
    "conversations": ["agent/history/store.py"],
    "credential_loans": ["profiles/credentials/loans.py"],
    "credential_uses": ["profiles/credentials/uses.py"],
    "credentials": ["profiles/credentials/store.py"],
    "declines": ["profiles/people/declines.py"],
    "delegations": ["agent/tools/delegation.py"],
    "findings": ["agent/learning/procedure/findings.py"],
    "goals": ["agent/work/store.py"],
    "held_outputs": ["agent/safety/held_outputs.py"],
    "holds": ["gateway/outbound/rate_limit.py"],
    "home_channels": ["profiles/people/targets.py"],
    "horizons": ["gateway/inbound/inbox.py"],
    "imported": ["hermes/ops/importer/plan.py"],
    "inbox": ["gateway/inbound/inbox.py", "profiles/store/inbox.py"],
    "job_events": ["cron/events.py"],
    "job_files": ["cron/store.py"],
    "job_runs": ["cron/runs.py"],
    "jobs": ["cron/store.py"],
    "joined_threads": ["profiles/people/chats.py"],
    "journal": ["profiles/store/journal.py"],
    "leases": ["profiles/store/leases.py"],
    "marks": ["gateway/inbound/cursors.py"],
    "memory_undos": ["agent/memory/writes.py"],
    "messages": ["agent/history/store.py"],
    "moved_chats": ["profiles/people/chats.py"],
    "outages": ["agent/parking/outages.py"],
    "outbox": ["gateway/outbound/outbox.py", "profiles/store/outbox.py"],
    "outbox_files": ["gateway/outbound/outbox.py", "profiles/store/outbox.py"],
    "parked": ["agent/parking/parked.py"],
    "previews": ["gateway/outbound/previews.py"],
    "private_threads": ["profiles/people/chats.py"],
    "procedure_approvals": ["agent/learning/procedure/store.py"],
    # The exception: a thumb down suspends a procedure in the transaction that records it.
    "procedures": ["agent/learning/procedure/store.py", "agent/records.py"],
    "prompt_changes": ["agent/context/checkpoints.py"],
    "reactions": ["agent/records.py"],
    "processes": ["agent/processes/store.py"],
    "records": ["agent/learning/procedure/runs.py", "agent/records.py"],
    "savings": ["agent/learning/procedure/savings.py"],
    "search_index": ["agent/history/search_index.py"],
    "search_keys": ["agent/history/search_index.py"],
    "search_terms": ["agent/history/search_index.py"],
    "seen_links": ["agent/safety/links.py"],
    "sessions": ["agent/history/store.py"],
    "sightings": ["profiles/people/chats.py"],
    "signals": ["profiles/store/postgres.py"],
    "standing_grants": ["agent/safety/saved_approvals.py"],
    "streams": ["gateway/cluster/claims.py"],
    "task_needs": ["agent/work/store.py"],
    "tasks": ["agent/work/store.py"],
    "transcript": ["agent/history/transcript.py"],
    "transcript_files": ["agent/history/transcript.py"],
    "unaddressed": ["gateway/inbound/unaddressed.py"],
    "unspoken": ["agent/speech/unspoken.py"],
    "usage": ["agent/usage.py"],
    "workers": ["gateway/cluster/claims.py"],
}

# Tables that a module reads and does not own, to join them with its own in one statement.
JOINS = {
    "agent/context/checkpoints.py": ["journal", "messages"],
    "agent/history/search.py": ["messages", "records"],
    "agent/history/search_index.py": ["messages"],
    "agent/history/store.py": ["prompt_changes", "records"],
    "agent/history/transcript.py": [
        *("conversations", "journal", "messages", "outbox", "outbox_files", "records")
    ],
    "agent/learning/routing/index.py": ["findings", "procedures", "reactions", "records"],
    "agent/learning/procedure/runs.py": ["messages"],
    "agent/parking/outages.py": ["parked"],
    "agent/parking/parked.py": ["approvals", "credentials"],
    "agent/records.py": ["outbox"],
    "agent/safety/approvals.py": ["records"],
    "agent/safety/held_outputs.py": ["journal"],
    "agent/speech/unspoken.py": ["records"],
    "agent/tools/delegation.py": ["journal"],
    "agent/usage.py": ["carried_usage"],
    "agent/work/store.py": ["leases", "parked"],
    "cron/runs.py": ["jobs", "outbox", "parked"],
    "gateway/cluster/claims.py": ["leases"],
    "gateway/outbound/outbox.py": ["chats", "records"],
    "profiles/credentials/uses.py": ["credentials"],
    "profiles/people/admissions.py": ["accounts"],
    "profiles/people/carried_usage.py": ["usage"],
    "profiles/people/generations.py": ["chats"],
    "profiles/store/inbox.py": ["conversations"],
    "profiles/store/outbox.py": ["journal"],
}

# Modules that treat tables alike, and so put a table's name into a statement as they run.
GENERIC = [
    "agent/history/search.py",  # each database has its own table for the index
    "hermes/ops/copy_database.py",
    "profiles/lifecycle/profile_rows.py",
    "profiles/store/row_copies.py",
    "profiles/store/expiry.py",
]

# It reads another program's database, which has tables of the same names.
NOT_SCANNED = "hermes/ops/importer/state.py"

ANY_TABLE = "{}"
TABLE_IN_SQL = re.compile(
    r"\b(?:(?P<write>INSERT(?: OR \w+)? INTO|UPDATE|DELETE FROM)|FROM|JOIN)\s+"
    r'"?(?P<table>\w+|\{\})'
)
TABLE_IN_CALL = re.compile(r'\b(?:expiry\.delete|copy_rows)\(\s*[\w.]+,\s*"(?P<table>\w+)"')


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


def text_of(node: ast.AST, constants: dict[str, str]) -> str:
    """What an f-string fills in is written `{}`, unless it is one of the module's constants."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(text_of(part, constants) for part in parts)
        case ast.FormattedValue(value=ast.Name(id=name)):
            return constants.get(name, ANY_TABLE)
    return ANY_TABLE


def strings(tree: ast.Module) -> Iterator[tuple[int, str]]:
    """Each string, with its line."""
    constants = {}
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]):
                constants[name] = text_of(node.value, constants)
    pieces = {
        part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in pieces:
            yield node.lineno, text_of(node, constants)


def uses_in(module: str, source: str) -> Iterator[Use]:
    for line, text in strings(ast.parse(source)):
        for found in TABLE_IN_SQL.finditer(text):
            if found["table"] == ANY_TABLE or found["table"] in tables():
                yield Use(module, line, found["table"], writes=bool(found["write"]))
    for found in TABLE_IN_CALL.finditer(source):
        yield Use(module, source.count("\n", 0, found.start()) + 1, found["table"], writes=True)


@functools.cache
def uses() -> list[Use]:
    return [
        use
        for package in PACKAGES
        for path in sorted((ROOT / package).rglob("*.py"))
        for use in uses_in(path.relative_to(ROOT).as_posix(), path.read_text())
        if use.module != NOT_SCANNED
    ]


def complaint_about(use: Use) -> str:
    """What is wrong and what to do, or nothing if the use is allowed."""
    place = f"{use.module}:{use.line}"
    if use.table == ANY_TABLE:
        if use.module in GENERIC:
            return ""
        return f"{place} fills in a table's name. Spell it out, so that its owner can be checked."
    owners = OWNERS.get(use.table, [])
    if use.module in owners or not owners:  # another test reports a table with no owner
        return ""
    remedy = f"Put the statement in a function of {' or '.join(owners)}, and call that."
    if use.writes:
        return f"{place} writes `{use.table}`, which it does not own. {remedy}"
    if use.table in JOINS.get(use.module, ()):
        return ""
    return (
        f"{place} reads `{use.table}`, which it does not own. {remedy} "
        f"If it has to be joined in one statement, add it to JOINS in {HERE}."
    )


def test_every_table_has_an_owner():
    unowned, gone = sorted(tables() - OWNERS.keys()), sorted(OWNERS.keys() - tables())
    assert not unowned, f"Add {unowned} to OWNERS in {HERE}, with the module that has the SQL."
    assert not gone, f"No migration leaves {gone}. Take that out of OWNERS in {HERE}."


def test_only_a_tables_owner_has_sql_for_it():
    complaints = [complaint for use in uses() if (complaint := complaint_about(use))]
    assert not complaints, "\n".join(complaints)


def test_the_lists_allow_nothing_that_is_unused():
    allowed = {(module, table) for table, modules in OWNERS.items() for module in modules}
    allowed |= {(module, table) for module, joined in JOINS.items() for table in joined}
    allowed |= {(module, ANY_TABLE) for module in GENERIC}
    unused = sorted(
        (module, table)
        for module, table in allowed - {(use.module, use.table) for use in uses()}
        if f'"{table}"' not in (ROOT / module).read_text()  # as the search index names its tables
    )
    assert not unused, f"No SQL needs {unused}. Take that out of the lists in {HERE}."


def test_the_scan_tells_reads_from_writes():
    source = """
LINE = "parked WHERE state = 'waiting'"
db.execute("DELETE FROM outbox WHERE key IN" f" (SELECT key FROM inbox JOIN {table} USING (id))")
db.execute("INSERT INTO marks VALUES ($1) ON CONFLICT DO UPDATE SET mark = $1")
db.all(f"SELECT run FROM {LINE}")
expiry.delete(db, "audit", "id", "decided_at < $1", before)
print("Nothing from inbox")
"""
    assert [(use.table, use.writes) for use in uses_in("example.py", source)] == [
        ("outbox", True),
        ("inbox", False),
        (ANY_TABLE, False),
        ("marks", True),
        ("parked", False),
        ("audit", True),
    ]


def test_a_permitted_join_does_not_permit_a_write():
    read = Use("cron/runs.py", 1, "parked", writes=False)
    assert not complaint_about(read)
    assert "function of agent/parking/parked.py" in complaint_about(read._replace(writes=True))
    assert "add it to JOINS" in complaint_about(read._replace(table="inbox"))


def test_no_modules_import_each_other():
    """Imports inside functions count too. Those that only the type checker follows do not."""
    graph = grimp.build_graph(*PACKAGES, exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)
