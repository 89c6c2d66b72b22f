"""A home in hermes-agent's formats, with invented content."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.commands import hermes

TABLES = """
CREATE TABLE sessions (id TEXT PRIMARY KEY, source, user_id, chat_id, chat_type, thread_id,
                       origin_json, parent_session_id, started_at, title);
CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_call_id, tool_calls,
                       timestamp DEFAULT 1700000000.0, active DEFAULT 1, compacted DEFAULT 0);
CREATE TABLE gateway_routing (scope, session_key, entry_json);
"""


class OldHome:
    def __init__(self, root, db):
        self.root, self.db = root, db

    def write(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def skill(self, name, body="Count the hives."):
        text = f"---\nname: {name}\ndescription: About {name}.\n---\n{body}"
        self.write(f"skills/bees/{name}/SKILL.md", text)

    def jobs(self, **jobs):
        usual = {"prompt": "Weigh the honey", "schedule": {"kind": "interval", "minutes": 60}}
        entries = [usual | {"id": name, "name": name} | job for name, job in jobs.items()]
        self.write("cron/jobs.json", {"jobs": entries})

    def chat(self, session, *texts, source="telegram", live=True, **columns):
        self.add("sessions", id=session, source=source, started_at=1700000000, **columns)
        if live:
            self.add("gateway_routing", entry_json=json.dumps({"session_id": session}))
        self.say(session, *texts)

    def dm(self, user, *texts):
        self.chat(f"dm{user}", *texts, user_id=user, chat_id=user, chat_type="dm")

    def say(self, session, *texts):
        for number, text in enumerate(texts):
            role = ("user", "assistant")[number % 2]
            given = text if isinstance(text, dict) else {"content": text}
            self.add("messages", **{"session_id": session, "role": role} | given)

    def add(self, table, **columns):
        places = ", ".join("?" * len(columns))
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({places})"
        self.db.execute(statement, tuple(columns.values()))

    async def run_import(self, *flags, code=0):
        ran = await hermes("import", self.root, *flags)
        assert ran.code == code, ran.err
        return ran.out


@pytest.fixture
def old(tmp_path):
    """Its database stays open, as in a running gateway, so the rows are only in the log."""
    (root := tmp_path / "old home").mkdir()
    with closing(sqlite3.connect(root / "state.db", isolation_level=None)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; {TABLES}")
        home = OldHome(root, db)
        home.write(
            ".env",
            "TELEGRAM_BOT_TOKEN=77:hive-token\nTELEGRAM_ALLOWED_USERS=11,12\n"
            "TELEGRAM_HOME_CHANNEL=11\n",
        )
        yield home
